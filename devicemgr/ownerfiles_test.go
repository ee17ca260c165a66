package devicemgr

import (
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"syscall"
	"testing"

	"github.com/hotbay/hotbay/api"
)

const (
	fullReclaim = `{"version":1,"reclaim":{"id":"x","owner":{"user":"ann","project":"p","role":"r"},"reservation":"a","task":"other",` +
		`"devices":[{"class":"card","count":1,"where":["id~*"],"prefer":["id=b"],"same":"id","replug_wait":"1s"},{"class":"card","ids":["b"]}],` +
		`"cpus":1,"mem":1,"framework":"f","state":"evicting","reservations":["a"],"room":true,"victims":["v"],` +
		`"since":"2020-01-01T00:00:00Z","until":"2999-01-01T00:00:00Z","by":"2020-01-01T00:00:00Z"}}`
	fullReservation = `{"version":1,"reservation":{"id":"x","devices":["b"],"users":["ann"],"projects":["p"],"roles":["r"],"lend":true,` +
		`"max_wait":"1s","from":"2020-01-01T00:00:00Z","until":"2999-01-01T00:00:00Z","phase":"lent","aliases":["c"]}}`
)

// ownedSite has three cards, of which ann lends a and a guest has borrowed it.
func ownedSite(t *testing.T) (r member, folder string) {
	s := newSite(t, cardAt("a", "1", 1), cardAt("b", "2", 2), cardAt("c", "3", 3))
	r = s.own()
	r.lend("a", 0)
	r.borrow("guest", named("a"))
	return r, filepath.Join(s.dir, "state/reservations")
}

// goesOn does all that uses the folder's content, and returns the report as a scheduler reads it.
func (m member) goesOn() api.Report {
	m.t.Helper()
	ann := api.Claimant{User: "ann"}
	_, err := m.Reclaim(m.t.Context(), "f", api.Demand{ID: "back", Owner: ann, Task: "job", Devices: []api.Request{named("a")}}, 0)
	must(m.t, err)
	_, err = m.Claim(m.t.Context(), Want{Requests: []api.Request{named("c")}, Claimant: ann})
	if err != nil && !errors.Is(err, api.ErrReserved) {
		m.t.Errorf("an owner's claim: %v", err)
	}
	report, _ := m.Snapshot()
	data, err := json.Marshal(report)
	must(m.t, err)
	report, err = api.ParseReport(data)
	must(m.t, err)
	return report
}

// withNulls returns the document once for each of its values, with null in that place.
func withNulls(document string) (all []string) {
	var root any
	_ = json.Unmarshal([]byte(document), &root)
	var visit func(value any, set func(any))
	visit = func(value any, set func(any)) {
		set(nil)
		data, _ := json.Marshal(root)
		all = append(all, string(data))
		set(value)
		switch value := value.(type) {
		case map[string]any:
			for key, inner := range value {
				visit(inner, func(v any) { value[key] = v })
			}
		case []any:
			for i, inner := range value {
				visit(inner, func(v any) { value[i] = v })
			}
		}
	}
	visit(root, func(v any) { root = v })
	return all
}

func FuzzWhatAnOwnerWrites(f *testing.F) {
	for _, document := range []string{fullReclaim, fullReservation} {
		f.Add(document)
		f.Add(strings.Replace(document, "2999-01-01T00:00:00Z", "2999-01-01T00:00:00+24:00", 1))
		for _, spoilt := range withNulls(document) {
			f.Add(spoilt)
		}
	}
	for _, count := range []string{"-1", "0", "9223372036854775807"} {
		f.Add(strings.Replace(fullReclaim, `"count":1`, `"count":`+count, 1))
	}
	f.Fuzz(func(t *testing.T, content string) {
		r, folder := ownedSite(t)
		name := "x.reclaim"
		if strings.Contains(content, `"reservation":{`) {
			name = "x.reservation"
		}
		must(t, os.WriteFile(filepath.Join(folder, name), []byte(content), 0o644))
		if report := r.goesOn(); len(report.Devices) != 3 || report.Devices[0].State != api.Claimed {
			t.Errorf("got %+v", report.Devices)
		}
	})
}

func TestAReclaimThatIsNoneIsSkipped(t *testing.T) {
	writes := func(from, to string) func(string) error {
		return func(path string) error {
			return os.WriteFile(path, []byte(strings.Replace(fullReclaim, from, to, 1)), 0o644)
		}
	}
	for name, c := range map[string]struct {
		make func(path string) error
		want int
	}{
		"a sound one":       {writes("", ""), 2},
		"a null constraint": {writes(`"id~*"`, "null"), 1},
		"a null preference": {writes(`"id=b"`, "null"), 1},
		"a negative count":  {writes(`"count":1`, `"count":-1`), 1},
		"a huge file":       {writes("{", strings.Repeat(" ", 1<<20)+"{"), 1},
		"a pipe":            {func(path string) error { return syscall.Mkfifo(path, 0o644) }, 1},
		"a folder":          {func(path string) error { return os.Mkdir(path, 0o755) }, 1},
		"a link":            {func(path string) error { return errors.Join(writes("", "")(path+"2"), os.Symlink(path+"2", path)) }, 1},
	} {
		t.Run(name, func(t *testing.T) {
			r, folder := ownedSite(t)
			must(t, c.make(filepath.Join(folder, "x.reclaim")))
			if got := r.goesOn().Reclaims; len(got) != c.want {
				t.Errorf("got %+v", got)
			}
		})
	}
}

func TestTheFolderOfReservationsHasLimits(t *testing.T) {
	r, folder := ownedSite(t)
	reservation := func(i int, user string) api.Reservation {
		return api.Reservation{ID: fmt.Sprint("r", i), Class: fmt.Sprint("k", i), Users: []string{user}}
	}
	// Blanks at the end count, and are not decoded. On a busy machine, megabytes of
	// JSON would take long enough to be a stall.
	writeLarge := func(i int) {
		data, _ := json.Marshal(map[string]any{"version": 1, "reservation": reservation(i, "ann")})
		draft := filepath.Join(folder, "draft")
		must(t, os.WriteFile(draft, append(data, strings.Repeat(" ", 1_045_000)...), 0o644))
		must(t, os.Rename(draft, filepath.Join(folder, fmt.Sprintf("r%d.reservation", i))))
	}
	for i := range 4 {
		writeLarge(i)
	}
	must(t, r.Reserve(reservation(5, strings.Repeat("x", 10_000))))
	if err := r.Reserve(reservation(4, strings.Repeat("x", 10_000))); err == nil || !strings.Contains(err.Error(), "4 MiB in all") {
		t.Errorf("got %v", err)
	}
	r.shows("a=claimed b=free c=free")

	// What an owner puts there by hand, beyond a limit, may cover anything.
	writeLarge(4)
	if _, err := r.try(); !errors.Is(err, api.ErrReserved) {
		t.Errorf("got %v", err)
	}
	r.shows("a=claimed b=reserved c=reserved", "too full")
	for i := range 6 {
		must(t, r.Unreserve(fmt.Sprint("r", i)))
	}
	r.shows("a=claimed b=free c=free")

	for i := range 10_000 {
		must(t, os.Link(filepath.Join(folder, "a.reservation"), filepath.Join(folder, fmt.Sprint(i))))
	}
	if _, err := r.try(); !errors.Is(err, api.ErrReserved) {
		t.Errorf("got %v", err)
	}
	r.shows("a=claimed b=reserved c=reserved", "the limit is 10000")
}

func TestALargeReservationIsNotRepeatedForEachDevice(t *testing.T) {
	r, _ := ownedSite(t)
	ids := []string{"b", "c"}
	for i := range api.MaxDevices - len(ids) {
		ids = append(ids, fmt.Sprint("gone-", i))
	}
	must(t, r.Reserve(api.Reservation{ID: "many", Devices: ids, Users: []string{strings.Repeat("x", 100_000)}}))
	report, _ := r.Snapshot()
	if reason := report.Devices[1].Reason; !strings.HasPrefix(reason, "reservation many (b,c,gone-0,") || len(reason) > 2000 {
		t.Errorf("got %d bytes: %.100s", len(reason), reason)
	}
}
