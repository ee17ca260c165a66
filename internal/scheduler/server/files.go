package server

import (
	"io"
	"net/http"
	"time"

	"github.com/hotbay/hotbay/internal/jobs"
)

// stallTimeout is how long an upload may pause. It may take any time in all.
const stallTimeout = time.Minute

// submit queues a job once all that it needs is stored.
func (s *Server) submit(request jobs.Request, size int) (id jobs.ID, _ error) {
	accept := func() (err error) {
		id, err = s.Queue.Submit(request, size)
		return err
	}
	var err error
	switch {
	case request.Streams() != nil && s.Gateway == nil:
		err = errStreamsOff
	case request.Files != "":
		err = s.Files.Use(request.User, request.Files, accept)
	default:
		err = accept()
	}
	return id, err
}

// admitUpload counts an upload as a stream, and refuses one for a job that could not run.
func (s *Server) admitUpload(c call) (release func(), _ error) {
	if s.Gateway == nil {
		return nil, errStreamsOff
	} else if err := s.authorize(c, jobs.Request{}); err != nil {
		return nil, err
	}
	return s.streams.take(c.caller.Name)
}

func (s *Server) postManifest(c call) error {
	release, err := s.admitUpload(c)
	if err != nil {
		return err
	}
	defer release()
	if c.ContentLength > jobs.MaxManifestSize {
		return refuse(http.StatusRequestEntityTooLarge, "the list of files is too large: the limit is %d MiB", jobs.MaxManifestSize>>20)
	}
	upload, err := s.Files.Announce(c.caller.Name, deadlineReader{c, http.MaxBytesReader(c.w, c.Body, jobs.MaxManifestSize)})
	c.extendDeadlines()
	if err == nil {
		reply(c.w, http.StatusOK, upload)
	}
	return err
}

func (s *Server) postContent(c call) error {
	release, err := s.admitUpload(c)
	if err != nil {
		return err
	}
	defer release()
	err = s.Files.Receive(c.caller.Name, deadlineReader{c, c.Body})
	c.extendDeadlines()
	if err == nil {
		c.w.WriteHeader(http.StatusNoContent)
	}
	return err
}

func (c call) extendDeadlines() {
	controller, deadline := http.NewResponseController(c.w), time.Now().Add(stallTimeout)
	_ = controller.SetReadDeadline(deadline) // a closed connection fails in any case
	_ = controller.SetWriteDeadline(deadline)
}

// deadlineReader puts the server's timeouts off for as long as data comes.
type deadlineReader struct {
	call call
	body io.Reader
}

func (b deadlineReader) Read(p []byte) (int, error) {
	b.call.extendDeadlines()
	return b.body.Read(p)
}
