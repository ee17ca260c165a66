package ledger

import (
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"slices"
	"time"

	"github.com/hotbay/hotbay/api"
	"github.com/hotbay/hotbay/internal/leaf/plainfile"
	"github.com/hotbay/hotbay/internal/leaf/wake"
)

// version is that of the files below. Fields may be added without changing it.
const version = 1

var errObserver = errors.New("an observer cannot write the ledger")

// Claim is what one task holds.
type Claim struct {
	Holder  api.Holder `json:"holder"`
	Devices []Device   `json:"devices"`
	// Since is when the devices were claimed. An earlier release does not write it.
	Since time.Time `json:"since,omitzero"`
	// Stuck, if set, is why the task has ended and yet holds its devices.
	Stuck string `json:"stuck,omitzero"`
	// Tenancy is set for a best-effort task, which is recorded even with no device.
	Tenancy *Tenancy `json:"tenancy,omitzero"`
}

// Tenancy is what it takes to decide whether a task borrows, and whether it has to go.
type Tenancy struct {
	ID       string       `json:"id"`
	Claimant api.Claimant `json:"claimant"`
	CPUs     float64      `json:"cpus"`
	Mem      float64      `json:"mem"`
	Since    time.Time    `json:"since"`
	// Unfenced is true if it has no placeholder in Slurm.
	Unfenced bool `json:"unfenced,omitzero"`
	// Leaving is true once it has been told to go.
	Leaving bool `json:"leaving,omitzero"`
}

// Device is one device of a claim.
type Device struct {
	ID   string `json:"id"`
	Port string `json:"port,omitzero"`
	// Card is its fingerprint. A release that knows no lookalikes writes none.
	Card string `json:"card,omitzero"`
	// OldIDs are what such a release may call the card, if that is not ID.
	OldIDs []string `json:"old_ids,omitempty"`
	// StandIn marks an entry that is only for such a release: see withStandIns.
	StandIn bool `json:"stand_in,omitzero"`
	// Class and Nodes, which are paths, let a reader with no sources judge a tenancy.
	Class string   `json:"class,omitzero"`
	Nodes []string `json:"nodes,omitempty"`
	// Keys name what no other claim may have, such as "char 188:0".
	Keys []string `json:"keys"`
	// Shares is how many claims its holder allowed for. Zero means one.
	Shares int `json:"shares,omitzero"`
	// Offered is true if Mesos has allocated it to the task.
	Offered bool `json:"offered,omitzero"`
	// Release names the plug-ins whose release step has yet to succeed, in order.
	Release []string `json:"release,omitempty"`
	// Preparing is true while a prepare step may be running.
	Preparing bool `json:"preparing,omitzero"`
	// Prepared is true once the task may be using a device that has steps.
	Prepared bool `json:"prepared,omitzero"`
	// Releasing is true once the task is gone. Keys is then empty: the claim is
	// on whichever card has the id.
	Releasing bool `json:"releasing,omitzero"`
	// Failure is why the latest release step failed.
	Failure string `json:"failure,omitzero"`
}

// API returns as much of the device as a tenancy records.
func (d Device) API() api.Device { return api.Device{ID: d.ID, Class: d.Class, Nodes: d.Nodes} }

// Twins maps an id that several cards have to the port of the one that keeps
// it, or to "" if none does.
type Twins map[string]string

// Kept has the reasons why Mesos keeps devices, by id and by class.
type Kept struct {
	Devices map[string]string `json:"devices,omitempty"`
	Classes map[string]string `json:"classes,omitempty"`
}

// document is the content of NAME.json, of twins.json, of keepers or of kept.
type document struct {
	Version int     `json:"version"`
	Claims  []Claim `json:"claims,omitempty"`
	Twins   Twins   `json:"twins,omitempty"`
	Kept    Kept    `json:"kept,omitzero"`
	Keepers Keepers `json:"keepers,omitempty"`
}

// Record is a claim of this process, which never changes. It is encoded once, however
// often the file is written.
type Record struct {
	Claim
	encoded []byte
}

// NewRecord takes the claim over.
func NewRecord(claim Claim) *Record {
	encoded, _ := json.Marshal(withStandIns(claim)) // plain data always encodes
	return &Record{claim, encoded}
}

// withStandIns repeats each device that is being released under its old ids. Such a
// claim has no keys, so an earlier release would not know it for the same card.
func withStandIns(claim Claim) Claim {
	for _, d := range claim.Devices {
		if !d.Releasing {
			continue
		}
		for _, id := range d.OldIDs {
			claim.Devices = append(slices.Clip(claim.Devices), Device{ID: id, Port: d.Port, Releasing: true, StandIn: true})
		}
	}
	return claim
}

// Write replaces this process's claims, with a [document]. To add to them, hold the lock.
func (l *Ledger) Write(records ...*Record) error {
	data := fmt.Appendf(l.buffer[:0], `{"version":%d`, version)
	separator := `,"claims":[`
	for _, record := range records {
		data = append(append(data, separator...), record.encoded...)
		separator = ","
	}
	if len(records) > 0 {
		data = append(data, ']')
	}
	data = append(data, '}')
	l.buffer = data
	return l.publish(l.path(l.name+claimsSuffix), data)
}

// WriteTwins replaces the twins, and sets an unreadable file aside. The caller
// holds the lock.
func (l *Ledger) WriteTwins(twins Twins) error {
	if l.IsObserver() {
		l.twins = twins
		return nil
	}
	return l.replace(l.path(twinsFile), document{Twins: twins})
}

// replace is write, but sets an unreadable file aside.
func (l *Ledger) replace(path string, doc document) error {
	if _, err := read(path); err != nil {
		if err := os.Rename(path, path+badSuffix); err != nil {
			return err
		}
	}
	return l.write(path, doc)
}

// WriteKept replaces what Mesos keeps. The caller holds the lock.
func (l *Ledger) WriteKept(kept Kept) error {
	if l.IsObserver() {
		return errObserver
	}
	return l.write(l.path(keptFile), document{Kept: kept})
}

func (l *Ledger) write(path string, doc document) error {
	doc.Version = version
	data, _ := json.Marshal(doc) // plain data always encodes
	return l.publish(path, data)
}

// publish does not sync: no claim outlives a reboot.
func (l *Ledger) publish(path string, data []byte) error {
	if err := plainfile.Publish(path, data, 0o644); err != nil {
		wake.Signal(l.failed)
		return fmt.Errorf("write the ledger: %w", err)
	}
	return nil
}

// read takes a missing file for an empty one.
func read(path string) (document, error) {
	data, err := os.ReadFile(path)
	if errors.Is(err, fs.ErrNotExist) {
		return document{}, nil
	} else if err != nil {
		return document{}, err
	}
	return decode(path, data)
}

func decode(path string, data []byte) (document, error) {
	var doc document
	err := json.Unmarshal(data, &doc)
	switch {
	case doc.Version > version:
		return document{}, fmt.Errorf("%s has version %d, and this release reads only %d", path, doc.Version, version)
	case err != nil:
		return document{}, fmt.Errorf("%s is damaged: %w", path, err)
	case doc.Version != version:
		return document{}, fmt.Errorf("%s is damaged: it has no version", path)
	}
	return doc, nil
}
