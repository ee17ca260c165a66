package web

import (
	"crypto/sha256"
	"embed"
	"fmt"
	"html/template"
	"io/fs"
	"net/http"
	"strings"
	"sync"
	"time"
	"unicode"

	"github.com/hotbay/hotbay/api"
)

//go:embed templates static
var files embed.FS

// templates are parsed at their first use, since this program also starts as a helper inside jobs.
var templates = sync.OnceValue(func() *template.Template {
	return template.Must(template.New("").Funcs(template.FuncMap{
		"asset": asset, "icon": icon, "stateIcon": func(s api.State) string { return groupOf(s).iconFor(s) },
		"slot": func(name string) template.HTML { return slot(name, "") },
		"when": when, "zone": zone, "span": func(d api.Duration) string { return span(time.Duration(d)) }, "roughly": roughly, "count": count, "plural": plural, "bytes": byteSize, "mebibytes": mebibytes,
		"hours": hours, "sentence": sentence, "word": shellWord, "words": shellWords, "join": strings.Join,
	}).ParseFS(files, "templates/*.html"))
})

// render returns HTML that has no control characters but tabs and line feeds. So no name can turn
// the text around it, and none can end a line of an event.
func render(v view) string {
	if v.template == "" {
		return ""
	}
	var html strings.Builder
	if err := templates().ExecuteTemplate(&html, v.template, v.data); err != nil {
		return "<p>" + template.HTMLEscapeString(err.Error()) + "</p>"
	}
	return strings.Map(func(r rune) rune {
		if ' ' <= r && r <= '~' || r == '\n' || r == '\t' || unicode.IsGraphic(r) {
			return r
		}
		return unicode.ReplacementChar
	}, html.String())
}

// slot is where a remote part goes. Both arguments are trusted.
func slot(name, html string) template.HTML {
	return template.HTML(`<div id="part-` + name + `" data-part>` + html + `</div>`)
}

// icon refers to a symbol in icons.html. Words always go with it.
func icon(name string) template.HTML {
	return template.HTML(`<svg class="icon" aria-hidden="true"><use href="#i-` + template.HTMLEscapeString(name) + `"/></svg>`)
}

// release differs when a static file does. An open page then loads itself anew.
var release = sync.OnceValue(func() string {
	hash := sha256.New()
	names, _ := fs.Glob(files, "*/*") // the pattern is valid
	for _, name := range names {
		data, _ := files.ReadFile(name) // it has just been listed
		hash.Write(data)
	}
	return fmt.Sprintf("%.6x", hash.Sum(nil))
})

func asset(name string) string { return "/static/" + name + "?" + release() }

func serveStatic(w http.ResponseWriter, r *http.Request) {
	if r.URL.RawQuery == release() {
		w.Header().Set("Cache-Control", "max-age=31536000, immutable")
	}
	static, _ := fs.Sub(files, "static") // the name is valid
	http.ServeFileFS(w, r, static, r.PathValue("name"))
}
