package server

import (
	"io"
	"net/http"

	"github.com/hotbay/hotbay/internal/jobs"
	"github.com/hotbay/hotbay/internal/scheduler/filestore"
)

// fileRoutes take the files that jobs start with.
type fileRoutes struct {
	store      *filestore.Store
	hasStreams bool
	access     access
	streams    *streamCount
}

func (r fileRoutes) routes() routes {
	return routes{
		"POST /v1/files":         r.postManifest,
		"POST /v1/files/content": r.postContent,
	}
}

// keepFor calls submit once all that the job needs is stored, and keeps that from being swept meanwhile.
func (r fileRoutes) keepFor(request jobs.Request, submit func() error) error {
	switch {
	case request.Streams() != nil && !r.hasStreams:
		return errStreamsOff
	case request.Files != "":
		return r.store.Use(request.User, request.Files, submit)
	default:
		return submit()
	}
}

// admitUpload counts an upload as a stream, and refuses one for a job that could not run.
func (r fileRoutes) admitUpload(c call) (release func(), _ error) {
	if !r.hasStreams {
		return nil, errStreamsOff
	} else if err := r.access.authorize(c, jobs.Request{}); err != nil {
		return nil, err
	}
	return r.streams.take(c.caller.Name)
}

func (r fileRoutes) postManifest(c call) error {
	release, err := r.admitUpload(c)
	if err != nil {
		return err
	}
	defer release()
	if c.ContentLength > jobs.MaxManifestSize {
		return refuse(http.StatusRequestEntityTooLarge, "the list of files is too large: the limit is %d MiB", jobs.MaxManifestSize>>20)
	}
	upload, err := r.store.Announce(c.caller.Name, deadlineReader{c, http.MaxBytesReader(c.w, c.Body, jobs.MaxManifestSize)})
	c.extendDeadlines()
	if err != nil {
		return err
	}
	return reply(c, http.StatusOK, upload)
}

func (r fileRoutes) postContent(c call) error {
	release, err := r.admitUpload(c)
	if err != nil {
		return err
	}
	defer release()
	err = r.store.Receive(c.caller.Name, deadlineReader{c, c.Body})
	c.extendDeadlines()
	return replyEmpty(c, err)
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
