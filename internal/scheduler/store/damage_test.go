package store

import (
	"bytes"
	"errors"
	"fmt"
	"math/rand/v2"
	"os"
	"path/filepath"
	"reflect"
	"slices"
	"strings"
	"testing"

	"go.etcd.io/bbolt"

	"github.com/hotbay/hotbay/internal/jobs"
	"github.com/hotbay/hotbay/internal/scheduler/store/boltfile"
)

// bitsToFlip are a sample, which is denser at the start of each page, where its structure is.
// With HOTBAY_TEST_EVERY_BIT they are all.
func bitsToFlip(data []byte) (bits []int) {
	random := rand.New(rand.NewPCG(1, 2))
	every := os.Getenv("HOTBAY_TEST_EVERY_BIT") != ""
	for i := range 8 * len(data) {
		if every || i/8%os.Getpagesize() < 80 && random.IntN(32) == 0 || random.IntN(2000) == 0 {
			bits = append(bits, i)
		}
	}
	return bits
}

func flipped(data []byte, bit int) []byte {
	data = bytes.Clone(data)
	data[bit/8] ^= 1 << (bit % 8)
	return data
}

// missingFrom fails the test if a job differs, or was not there before.
func missingFrom(t *testing.T, what string, got, want *queueFile) (missing []jobs.ID) {
	t.Helper()
	rest := got.records
	for _, r := range want.records {
		if len(rest) == 0 || rest[0].ID != r.ID {
			missing = append(missing, r.ID)
			continue
		}
		if !reflect.DeepEqual(rest[0], r) {
			t.Fatalf("%s: job %d has changed to %+v", what, r.ID, rest[0])
		}
		rest = rest[1:]
	}
	if len(rest) > 0 {
		t.Fatalf("%s: job %d has come back", what, rest[0].ID)
	}
	return missing
}

func TestEachFlippedBitIsHarmlessOrFoundAndSalvaged(t *testing.T) {
	data := busyFile(t)
	want, err := decode(data)
	must(t, err)
	results := map[string]int{}
	for _, bit := range bitsToFlip(data) {
		what, damaged := fmt.Sprintf("bit %d of byte %d", bit%8, bit/8), flipped(data, bit)
		got, err := decode(damaged)
		if err == nil {
			if !reflect.DeepEqual(got, want) {
				t.Fatalf("%s has changed the queue unseen", what)
			}
			results["harmless"]++
			continue
		} else if !errors.As(err, new(DamageError)) {
			t.Fatalf("%s: %v", what, err)
		}
		got, loss, err := salvage(damaged)
		must(t, err)
		missing := missingFrom(t, what, got, want)
		if len(missing) > 1 || !slices.Equal(loss.IDs, missing) || loss.Jobs != len(missing) || loss.UsageRows != len(want.usage)-len(got.usage) {
			t.Fatalf("%s: %v are missing, %d rows of usage are left, and it reports %+v", what, missing, len(got.usage), loss)
		} else if got.header.FrameworkID != want.header.FrameworkID || loss.Unknown || loss.Writes > 0 {
			t.Fatalf("%s: got %+v and %+v", what, got.header, loss)
		}
		results[fmt.Sprintf("%d lost", loss.Jobs+loss.UsageRows)]++
	}
	t.Logf("%d bytes: %v", len(data), results)
	if len(results) != 3 {
		t.Errorf("not each result has occurred: %v", results)
	}
}

// A flip that passes must also do no harm later, when bbolt goes by the pages' structure.
func TestBboltCanWriteToEachFileThatPasses(t *testing.T) {
	data := busyFile(t)
	current, _ := boltfile.Snapshots(data)
	var inUse []int
	for _, stretch := range current.InUse() {
		start := cap(data) - cap(stretch)
		for page := start; page < start+len(stretch); page += os.Getpagesize() {
			inUse = append(inUse, page)
		}
	}
	var passed int
	path := filepath.Join(t.TempDir(), fileName)
	for _, page := range inUse {
		for offset := range 64 {
			damaged := flipped(data, 8*(page+offset)+offset%3)
			if _, err := verify(damaged); err != nil {
				continue
			}
			passed++
			must(t, os.WriteFile(path, damaged, 0o600))
			db, err := bbolt.Open(path, 0o600, &bbolt.Options{NoSync: true})
			must(t, err)
			must(t, db.Update(func(tx *bbolt.Tx) error {
				all := tx.Bucket([]byte("jobs"))
				return errors.Join(all.Put([]byte(jobSlot(1).key), bytes.Clone(all.Get([]byte(jobSlot(1).key)))), <-tx.Check())
			}))
			must(t, db.Close())
			_, err = verify(readFile(t, filepath.Dir(path), fileName))
			must(t, err)
		}
	}
	if passed == 0 {
		t.Error("no file has passed")
	}
}

func TestSalvageKeepsNothingFalseFromALostPage(t *testing.T) {
	data := busyFile(t)
	want, err := decode(data)
	must(t, err)
	var losses int
	for start := 0; start < len(data); start += os.Getpagesize() {
		what, damaged := fmt.Sprint("the page at ", start), bytes.Clone(data)
		clear(damaged[start:][:os.Getpagesize()])
		got, err := decode(damaged)
		var loss Loss
		if err != nil {
			got, loss, err = salvage(damaged)
			must(t, err)
		}
		if loss.Writes > 0 { // the later meta page is gone, and with it the last write
			continue
		}
		missing := missingFrom(t, what, got, want)
		if losses += len(missing); loss.Jobs != len(missing) {
			t.Errorf("%s: %v are missing, and it reports %+v", what, missing, loss)
		}
	}
	if losses == 0 {
		t.Error("no job was lost")
	}
}

func TestNoDamageTripsTheReaderUp(t *testing.T) {
	random := rand.New(rand.NewPCG(3, 4))
	for _, data := range [][]byte{busyFile(t), unzip(t, "queue-727da11.db.gz")} {
		for range 100 {
			damaged := bytes.Clone(data)
			for range 30 {
				page := random.IntN(len(data) / os.Getpagesize())
				damaged[page*os.Getpagesize()+random.IntN(80)] ^= byte(random.Uint32())
			}
			if random.IntN(5) == 0 {
				damaged = damaged[:random.IntN(len(damaged))]
			}
			if _, err := decode(damaged); err == nil {
				continue
			}
			q, _, err := salvage(damaged)
			if err != nil {
				continue
			}
			for _, r := range q.records {
				must(t, r.check())
			}
		}
	}
}

func (o *opened) spoil(change func(data []byte) []byte) {
	o.t.Helper()
	must(o.t, o.Close())
	must(o.t, os.WriteFile(filepath.Join(o.dir, fileName), change(readFile(o.t, o.dir, fileName)), 0o600))
}

func TestSalvageSaysWhatIsLostAndReusesNoID(t *testing.T) {
	page := os.Getpagesize()
	for name, c := range map[string]struct {
		spoil func(data []byte) []byte
		jobs  int
		loss  Loss
	}{
		"the last job": {func(data []byte) []byte { return bytes.ReplaceAll(data, []byte(`"job 40"`), []byte(`"job 41"`)) }, 38, Loss{Jobs: 1, IDs: []jobs.ID{40}}},
		"the usage":    {func(data []byte) []byte { return bytes.ReplaceAll(data, []byte(`cpu_seconds`), []byte(`cpu_secondz`)) }, 39, Loss{UsageRows: 3}},
		"each header":  {func(data []byte) []byte { return bytes.ReplaceAll(data, []byte(`"last_id"`), []byte(`"lost_id"`)) }, 39, Loss{Framework: true}},
		"everything":   {func([]byte) []byte { return nil }, 0, Loss{Unknown: true, Framework: true}},
		"both meta pages": {func(data []byte) []byte { // the job that was forgotten comes back
			return slices.Concat(make([]byte, 2*page), data[2*page:])
		}, 40, Loss{Unknown: true}},
	} {
		t.Run(name, func(t *testing.T) {
			s := busy(t)
			s.spoil(c.spoil)
			damaged := readFile(t, s.dir, fileName)
			wantRefused(t, s.dir, "hotbay salvage")
			dry, err := Repair{Dir: s.dir, DryRun: true}.Salvage()
			must(t, err)
			wantRefused(t, s.dir, "hotbay salvage")
			outcome, err := Repair{Dir: s.dir}.Salvage()
			must(t, err)
			if !reflect.DeepEqual(outcome.Loss, c.loss) || !reflect.DeepEqual(dry.Loss, c.loss) {
				t.Errorf("got %+v and %+v, want %+v", dry.Loss, outcome.Loss, c.loss)
			}
			if !bytes.Equal(readFile(t, outcome.Former, ""), damaged) {
				t.Error("the damaged file is not kept")
			}
			if s = s.reopen(); len(s.records) != c.jobs || s.state.LastID < 40 || s.state.LastID+1 != outcome.NextID {
				t.Errorf("got %d jobs, and %+v", len(s.records), s.state)
			}
		})
	}
}

func TestSalvageLeavesAnIntactFileAlone(t *testing.T) {
	s := busy(t)
	must(t, s.Close())
	before := readFile(t, s.dir, fileName)
	outcome, err := Repair{Dir: s.dir, KillWaiting: true}.Salvage()
	must(t, err)
	if outcome.Damage != nil || outcome.Jobs != 39 || !bytes.Equal(before, readFile(t, s.dir, fileName)) {
		t.Errorf("got %+v", outcome)
	}
}

func TestSalvageTakesVersion1ButNoLaterOne(t *testing.T) {
	released := unzip(t, "queue-727da11.db.gz")
	dir := folderWith(t, edited(t, released, setting("jobs", jobSlot(17).key, "{")))
	outcome, err := Repair{Dir: dir}.Salvage()
	must(t, err)
	if s := openIn(t, dir); len(s.records) != 16 || s.state.LastID < 17 || !slices.Equal(outcome.Loss.IDs, []jobs.ID{17}) || !outcome.Loss.Unknown {
		t.Errorf("got %d jobs, and %+v", len(s.records), outcome)
	}
	later := edited(t, released, setting("meta", "version", "3"))
	for _, data := range [][]byte{later, flipped(later, 8*20)} {
		if _, err := (Repair{Dir: folderWith(t, data)}).Salvage(); err == nil || !strings.Contains(err.Error(), "version 3") {
			t.Errorf("got %v", err)
		}
	}
}

// With the meta pages of one write earlier, the file is a valid one. Only queue.seen can tell.
func TestADroppedWriteIsFound(t *testing.T) {
	s := busy(t)
	earlier := readFile(t, s.dir, fileName)[:2*os.Getpagesize()]
	lost := s.submit("alice")
	s.spoil(func(data []byte) []byte { return slices.Concat(earlier, data[len(earlier):]) })
	wantRefused(t, s.dir, "it lacks the last 1 of them")
	outcome, err := Repair{Dir: s.dir}.Salvage()
	must(t, err)
	if s = s.reopen(); outcome.Loss.Writes != 1 || s.state.LastID < lost.ID {
		t.Errorf("got %+v and %+v", outcome, s.state)
	}
}

func TestIDsGoOnWithoutTheFileAndTheFileWithoutItsWitness(t *testing.T) {
	s := busy(t)
	must(t, os.WriteFile(filepath.Join(s.dir, witnessName), []byte("garbage"), 0o600))
	if s = s.reopen(); len(s.records) != 39 || s.state.LastID != 40 {
		t.Errorf("got %d jobs, and %+v", len(s.records), s.state)
	}
	must(t, os.Remove(filepath.Join(s.dir, fileName)))
	if s = s.reopen().reopen(); len(s.records) != 0 || s.state.LastID < 40 {
		t.Errorf("got %d jobs, and %+v", len(s.records), s.state)
	}
}

func TestABackupAmongWritesIsRestoredWhole(t *testing.T) {
	s := busy(t)
	backups := make(chan []byte)
	go func() {
		data, err := s.Backup()
		if err != nil {
			t.Error(err)
		}
		backups <- data
	}()
	for range 5 {
		s.write(s.submit("alice").finish())
	}
	backup := filepath.Join(folderWith(t, <-backups), fileName)
	last := s.submit("bob").ID
	must(t, s.Close())

	for _, dir := range []string{s.dir, filepath.Join(t.TempDir(), "new")} {
		outcome, err := Repair{Dir: dir, KillWaiting: true}.Restore(backup)
		must(t, err)
		restored := openIn(t, dir)
		finished := 1 // it was forgotten
		for _, r := range restored.records {
			if r.State == jobs.Finished {
				finished++
			} else if r.Kill == nil {
				t.Errorf("job %d is not to be killed", r.ID)
			}
		}
		restored.wantHours("in "+dir, float64(finished))
		if len(restored.records) < 39 || outcome.NextID <= last || restored.state.LastID < last {
			t.Errorf("got %d jobs, and %+v", len(restored.records), outcome)
		}
	}
}

// The repair fails at its last step, which leaves the folder as a crash there would.
func TestARepairThatIsCutShortLeavesTheQueueAsItWas(t *testing.T) {
	s := busy(t)
	must(t, s.Close())
	seen, err := readWitness(s.dir)
	must(t, err)
	if (Repair{Dir: s.dir}).replace(newQueueFile(version), seen, filepath.Join(s.dir, "missing", "former")) == nil {
		t.Fatal("the repair has succeeded")
	}
	if s = s.reopen(); len(s.records) != 39 {
		t.Errorf("got %d jobs", len(s.records))
	}
}

func TestADryRestoreMakesNoFolder(t *testing.T) {
	backup, dir := filepath.Join(folderWith(t, busyFile(t)), fileName), filepath.Join(t.TempDir(), "new")
	dry, err := Repair{Dir: dir, DryRun: true}.Restore(backup)
	must(t, err)
	if _, err := os.Stat(dir); !errors.Is(err, os.ErrNotExist) {
		t.Errorf("got %v", err)
	}
	outcome, err := Repair{Dir: dir}.Restore(backup)
	must(t, err)
	if !reflect.DeepEqual(dry, outcome) {
		t.Errorf("got %+v, and then %+v", dry, outcome)
	}
}

func TestDamageIsNeitherBackedUpNorRestored(t *testing.T) {
	s := busy(t)
	damaged := bytes.ReplaceAll(readFile(t, s.dir, fileName), []byte(`"job 8"`), []byte(`"job 9"`))
	_, err := s.reserve.file.WriteAt(damaged, 0)
	must(t, err)
	_, backupErr := s.Backup()
	_, restoreErr := Repair{Dir: t.TempDir()}.Restore(filepath.Join(s.dir, fileName))
	for _, err := range []error{backupErr, restoreErr} {
		if err == nil || !strings.Contains(err.Error(), "job 8 is damaged") {
			t.Errorf("got %v", err)
		}
	}
}
