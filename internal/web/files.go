package web

import (
	"archive/tar"
	"bytes"
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/url"
	"path"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/hotbay/hotbay/api"
	"github.com/hotbay/hotbay/internal/jobs"
	"github.com/hotbay/hotbay/internal/leaf/archive"
	"github.com/hotbay/hotbay/internal/streamproto"
)

const (
	maxListed = 500
	// maxListSize is for an executor that sends the files' content with a list.
	maxListSize = 32 << 20
	// listInterval is long, since each list starts a process in the job.
	listInterval = 15 * time.Second
)

// errEnough ends a transfer whose rest is not needed.
var errEnough = errors.New("enough has been read")

type filesView struct {
	Job    jobs.ID
	Dir    string
	Crumbs []choice
	Files  []fileRow
	Cut    bool
}

type fileRow struct {
	archive.Entry
	Modified time.Time
	// Open shows a folder, and Download saves a file, or a folder as a tar.
	Open, Download string
}

// newFilesLoader lists a folder again when the job has changed, and now and then while that runs or a list fails.
func newFilesLoader() loader { return filesLoader(listFiles) }

func filesLoader(list func(visit, jobs.Job) (view, error)) loader {
	var last view
	var revision int64
	var listed time.Time
	var failed error
	return func(v visit) (view, error) {
		job, err := v.job()
		switch {
		case err != nil || !v.hasFolder(job):
			return view{}, err
		case job.Revision == revision && (job.State.Ended() && failed == nil || time.Since(listed) < listInterval):
			return last, nil
		case !job.State.Ended() && job.State != jobs.Running:
			last = view{template: "note", data: "The job has no folder until it runs."}
		default:
			if last, failed = list(v, job); failed != nil {
				last = noteView(failed)
			}
		}
		revision, listed, last.again = job.Revision, time.Now(), time.Second
		return last, nil
	}
}

// pathParam is "" for the job's own folder.
func pathParam(v visit, name string) (string, error) {
	value := v.URL.Query().Get(name) // a name may end in a space
	if value != "" && !archive.Path(value).IsLocal() {
		return "", refuse(http.StatusBadRequest, "%.200q is not a path within the job's folder", value)
	}
	return value, nil
}

func listFiles(v visit, job jobs.Job) (view, error) {
	dir, err := pathParam(v, "dir")
	if err != nil {
		return view{}, err
	}
	list := filesView{Job: job.ID, Dir: dir}
	err = getFiles(v, job, archive.Selection{Dir: archive.Path(dir), Patterns: []archive.Path{"*"}, List: true}, func(body io.Reader) error {
		limited := &io.LimitedReader{R: body, N: maxListSize}
		err := archive.ReadList(limited, func(e archive.Entry) bool {
			if list.Cut = len(list.Files) == maxListed; !list.Cut {
				list.Files = append(list.Files, newFileRow(v, job, dir, e))
			}
			return !list.Cut
		})
		if list.Cut = list.Cut || limited.N == 0; list.Cut {
			return errEnough
		}
		return err
	})
	slices.SortFunc(list.Files, func(a, b fileRow) int {
		return cmp.Or(cmp.Compare(min(len(b.Open), 1), min(len(a.Open), 1)), cmp.Compare(a.Name, b.Name)) // folders first
	})
	for at := dir; at != "" && at != "."; at = path.Dir(at) {
		list.Crumbs = slices.Insert(list.Crumbs, 0, choice{Label: path.Base(at), Link: v.linkWith("dir", at), Current: at == dir})
	}
	list.Crumbs = slices.Insert(list.Crumbs, 0, choice{Label: "job " + fmt.Sprint(job.ID), Link: v.linkWith("dir", ""), Current: dir == ""})
	return view{template: "files", data: list}, err
}

func newFileRow(v visit, job jobs.Job, dir string, e archive.Entry) fileRow {
	name := path.Join(dir, string(e.Name))
	query := url.Values{"path": {name}}
	if attempt := v.param("attempt"); attempt != "" {
		query.Set("attempt", attempt)
	}
	row := fileRow{Entry: e, Download: fmt.Sprintf("/jobs/%d/file?%s", job.ID, query.Encode())}
	switch e.Kind {
	case archive.Folder:
		row.Open = v.linkWith("dir", name)
	case archive.File:
		row.Modified = time.Unix(0, e.ModTime)
	default:
		row.Download = ""
	}
	return row
}

// getFiles passes read a tar of the selection, through the stream that hotbay cp uses.
func getFiles(v visit, job jobs.Job, selection archive.Selection, read func(io.Reader) error) error {
	chosen, err := chooseOutput(v, job)
	if err != nil {
		return err
	}
	stream, err := v.api.Open(v.Context(), job.ID, chosen.attempt, api.StreamGet)
	if err != nil {
		return err
	}
	defer stream.Close()
	err = streamproto.WriteBody(stream, func(body io.Writer) error { return json.NewEncoder(body).Encode(selection) })
	if err == nil {
		_, err = streamproto.Receive[archive.Total](stream)
	}
	if err == nil {
		err = streamproto.ReadBody(stream, read)
	}
	if err == nil || errors.Is(err, errEnough) {
		return nil
	}
	return refuse(cmp.Or(jobs.StatusOf(err), http.StatusBadGateway), "%v", err)
}

// sendFile sends a file as it is, and a folder as a tar.
func sendFile(d *download, v visit) error {
	name, badPath := pathParam(v, "path")
	job, err := v.job()
	if err := cmp.Or(badPath, err); err != nil {
		return err
	}
	missing := refuse(http.StatusNotFound, "job %d has no file %.200q", job.ID, name)
	if name == "" {
		return missing
	}
	d.name = path.Base(name)
	literal := strings.NewReplacer(`\`, `\\`, "*", `\*`, "?", `\?`, "[", `\[`, "]", `\]`, "{", `\{`, "}", `\}`).Replace(d.name)
	return getFiles(v, job, archive.Selection{Dir: archive.Path(path.Dir(name)), Patterns: []archive.Path{archive.Path(literal)}}, func(body io.Reader) error {
		var start bytes.Buffer
		switch first, err := tar.NewReader(io.TeeReader(body, &start)).Next(); {
		case errors.Is(err, io.EOF):
			return missing
		case err != nil:
			return err
		case first.Typeflag == tar.TypeDir:
			d.name += ".tar"
			_, err := io.Copy(d, io.MultiReader(&start, body))
			return err
		case first.Typeflag != tar.TypeReg || first.Name != d.name:
			return missing
		default:
			d.w.Header().Set("Content-Length", strconv.FormatInt(first.Size, 10))
			_, begun := d.Write(nil) // also for an empty file
			_, err := io.CopyN(d, body, first.Size)
			return cmp.Or(begun, err, errEnough)
		}
	})
}
