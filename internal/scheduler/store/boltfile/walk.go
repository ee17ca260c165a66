package boltfile

import (
	"bytes"
	"cmp"
	"errors"
	"fmt"
	"slices"
)

// Entry is a key and its value in one of the top buckets. Both point into the file's data.
type Entry struct {
	Bucket     string
	Key, Value []byte
}

// Walk visits each entry that can be reached, in order. It returns the first fault in the
// file's structure, and nil only if bbolt can safely write to it. A nested bucket is a fault.
func (s Snapshot) Walk(visit func(Entry)) error {
	w := walker{Snapshot: s, visit: visit, taken: make([]bool, s.end())}
	if s.end() < s.pages {
		w.fail(errors.New("the file is cut short"))
	}
	w.tree(s.root, place{})
	free, list, err := s.freePages()
	if err != nil {
		return cmp.Or(w.fault, err)
	}
	w.take(s.freelist, list)
	for _, id := range free {
		if id < s.end() {
			w.take(id, s.data[id*s.pageSize:][:s.pageSize])
		}
	}
	if i := slices.Index(w.taken[2:], false); i >= 0 {
		w.fail(fmt.Errorf("page %d is neither free nor in use", i+2))
	}
	return w.fault
}

type walker struct {
	Snapshot
	visit func(Entry)
	// taken has the pages that have been met.
	taken []bool
	fault error
}

// place is where a page hangs in the tree.
type place struct {
	// bucket is "" for the root, whose entries are the buckets.
	bucket string
	// first is the key by which its parent knows it, and limit that of the next page. Either may be nil.
	first, limit []byte
}

func (w *walker) fail(err error) { w.fault = cmp.Or(w.fault, err) }

// take reports whether the page is met for the first time.
func (w *walker) take(id uint64, p page) bool {
	isNew := !w.taken[id]
	for i := range uint64(len(p)) / w.pageSize {
		if w.taken[id+i] {
			w.fail(fmt.Errorf("page %d is used twice", id+i))
		}
		w.taken[id+i] = true
	}
	return isNew
}

func (w *walker) tree(id uint64, at place) {
	p, err := w.page(id)
	if err != nil {
		w.fail(err)
	} else if w.take(id, p) {
		w.node(id, p, at)
	}
}

// element is a leaf's key and value, or a branch's key and child.
type element struct {
	key, value []byte
	flags      uint32
	child      uint64
}

// elements returns those that lie within the page, and whether that is all of them.
func (p page) elements() (list []element, whole bool) {
	for i := range p.count() {
		offset := pageHeaderSize + i*elementSize
		raw, ok := cut(p, offset, elementSize)
		if !ok {
			break
		}
		word := func(n int) uint64 { return uint64(order.Uint32(raw[4*n:])) }
		if p.kind() == branchPage {
			if key, ok := cut(p, offset+word(0), word(1)); ok {
				list = append(list, element{key: key, child: order.Uint64(raw[8:])})
			}
		} else if both, ok := cut(p, offset+word(1), word(2)+word(3)); ok {
			list = append(list, element{key: both[:word(2)], value: both[word(2):], flags: order.Uint32(raw)})
		}
	}
	return list, uint64(len(list)) == p.count()
}

func (w *walker) node(id uint64, p page, at place) {
	if p.kind() != branchPage && p.kind() != leafPage {
		w.fail(fmt.Errorf("page %d is of the wrong kind", id))
		return
	}
	elements, whole := p.elements()
	if !whole || !at.fits(elements) {
		w.fail(fmt.Errorf("page %d has wrong keys", id))
	}
	for i, e := range elements {
		switch {
		case p.kind() == branchPage:
			below := place{at.bucket, e.key, at.limit}
			if i+1 < len(elements) {
				below.limit = elements[i+1].key
			}
			w.tree(e.child, below)
		case at.bucket == "":
			w.bucket(id, e)
		default:
			if e.flags != 0 {
				w.fail(fmt.Errorf("page %d has a wrong entry", id))
			}
			w.visit(Entry{at.bucket, e.key, e.value})
		}
	}
}

// fits reports whether a search would find each of the keys here.
func (at place) fits(elements []element) bool {
	if at.first != nil && (len(elements) == 0 || !bytes.Equal(elements[0].key, at.first)) {
		return false
	}
	var before []byte
	for _, e := range elements {
		if bytes.Compare(e.key, before) <= 0 {
			return false
		}
		before = e.key
	}
	return at.limit == nil || bytes.Compare(before, at.limit) < 0
}

// bucket follows an entry of the root. A small bucket has its one page inside that entry.
func (w *walker) bucket(id uint64, e element) {
	wrong := fmt.Errorf("page %d has a wrong bucket", id)
	if e.flags != bucketElement {
		w.fail(wrong)
	}
	at := place{bucket: string(e.key)}
	switch {
	case len(e.key) == 0 || len(e.value) < bucketHeaderSize:
		w.fail(wrong)
	case order.Uint64(e.value) != 0:
		w.tree(order.Uint64(e.value), at)
	case len(e.value) < bucketHeaderSize+pageHeaderSize:
		w.fail(wrong)
	default:
		inline := page(e.value[bucketHeaderSize:])
		if order.Uint64(inline) != 0 || inline.kind() != leafPage {
			w.fail(wrong)
		}
		w.node(id, inline, at)
	}
}
