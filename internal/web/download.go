package web

import (
	"mime"
	"net/http"
	"time"
)

// download is an answer that a browser saves, and never shows, whatever is in it.
type download struct {
	w     http.ResponseWriter
	name  string
	begun bool
}

func (d *download) Write(p []byte) (int, error) {
	if !d.begun {
		d.begun = true
		header := d.w.Header()
		header.Set("Content-Type", "application/octet-stream")
		header.Set("Content-Disposition", mime.FormatMediaType("attachment", map[string]string{"filename": d.name}))
		header.Set("Content-Security-Policy", "default-src 'none'; sandbox")
	}
	_ = http.NewResponseController(d.w).SetWriteDeadline(time.Now().Add(stallTimeout)) // a closed connection fails in any case
	return d.w.Write(p)
}

// downloadOf breaks the connection if send fails halfway, so that the browser does not take a part for the whole.
func downloadOf(send func(*download, visit) error) handler {
	return func(w http.ResponseWriter, v visit) error {
		_ = http.NewResponseController(w).SetReadDeadline(time.Time{}) // or that would end a long one
		d := &download{w: w}
		err := send(d, v)
		if err != nil && d.begun {
			panic(http.ErrAbortHandler)
		}
		return err
	}
}
