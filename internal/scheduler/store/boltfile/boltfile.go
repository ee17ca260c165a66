// Package boltfile reads the pages of a bbolt file that may be damaged.
//
// bbolt trusts its file. One flipped bit can have it skip keys, follow a cycle, hand out a
// page that is in use, or silently go back one transaction. Its own check can crash on such a
// file, and stops short of what could be saved. This reader checks each number before it
// uses it, and goes on past what is broken. It knows bbolt's format 2.
package boltfile

import (
	"encoding/binary"
	"errors"
	"fmt"
	"hash/fnv"
	"os"
)

const (
	magic, format = 0xED0CDAED, 2

	pageHeaderSize, elementSize, bucketHeaderSize, metaSize = 16, 16, 16, 64

	branchPage, leafPage, freelistPage = 0x01, 0x02, 0x10
	bucketElement                      = 0x01

	minPageSize, maxPageSize = 1 << 10, 1 << 16
)

var order = binary.NativeEndian

// Snapshot is the file as one of its two meta pages has it.
type Snapshot struct {
	// Valid is true if the meta page has the right checksum.
	Valid bool
	// Transaction is at most 1 in a file to which nothing has been written.
	Transaction uint64

	data                  []byte
	pageSize              uint64
	root, freelist, pages uint64
}

// Snapshots returns first the one that bbolt would use: the later of those that are valid.
func Snapshots(data []byte) (current, other Snapshot) {
	pageSize := pageSizeOf(data)
	current, other = metaAt(data, 0), metaAt(data, pageSize)
	for _, s := range []*Snapshot{&current, &other} {
		s.pageSize = pageSize
		if !s.Valid { // any of its numbers may be the wrong one, and this one can be done without
			s.pages = uint64(len(data)) / pageSize
		}
	}
	if other.Valid && (!current.Valid || other.Transaction > current.Transaction) {
		return other, current
	}
	return current, other
}

func pageSizeOf(data []byte) uint64 {
	first := metaAt(data, 0)
	for size := uint64(minPageSize); size <= maxPageSize; size *= 2 {
		if second := metaAt(data, size); first.Valid && first.pageSize == size || second.Valid && second.pageSize == size {
			return size
		}
	}
	return uint64(os.Getpagesize())
}

func metaAt(data []byte, offset uint64) Snapshot {
	meta, ok := cut(data, offset+pageHeaderSize, metaSize)
	if !ok {
		return Snapshot{data: data}
	}
	sum := fnv.New64a()
	sum.Write(meta[:56])
	return Snapshot{
		Valid:       order.Uint32(meta) == magic && order.Uint32(meta[4:]) == format && order.Uint64(meta[56:]) == sum.Sum64(),
		Transaction: order.Uint64(meta[48:]),
		data:        data, pageSize: uint64(order.Uint32(meta[8:])),
		root: order.Uint64(meta[16:]), freelist: order.Uint64(meta[32:]), pages: order.Uint64(meta[40:]),
	}
}

// cut returns size bytes from offset, if data has them.
func cut(data []byte, offset, size uint64) ([]byte, bool) {
	if length := uint64(len(data)); offset > length || size > length-offset {
		return nil, false
	}
	return data[offset : offset+size], true
}

// page has a page's header and all its bytes, those that overflow into the next included.
type page []byte

func (p page) kind() uint16  { return order.Uint16(p[8:]) }
func (p page) count() uint64 { return uint64(order.Uint16(p[10:])) }

// end is the first page that is not part of the snapshot, or of the file.
func (s Snapshot) end() uint64 { return min(s.pages, uint64(len(s.data))/s.pageSize) }

func (s Snapshot) page(id uint64) (page, error) {
	if id < 2 || id >= s.end() {
		return nil, fmt.Errorf("page %d is outside the file", id)
	}
	header := s.data[id*s.pageSize:]
	span := 1 + uint64(order.Uint32(header[12:]))
	if order.Uint64(header) != id || span > s.end()-id {
		return nil, fmt.Errorf("page %d has a wrong header", id)
	}
	return header[:span*s.pageSize], nil
}

// freePages also returns the page that lists them.
func (s Snapshot) freePages() (ids []uint64, list page, err error) {
	if list, err = s.page(s.freelist); err != nil {
		return nil, nil, err
	}
	broken := errors.New("the list of free pages is wrong")
	offset, count := uint64(pageHeaderSize), list.count()
	if count == 0xFFFF { // the count is then the first entry
		count = order.Uint64(list[offset:])
		offset += 8
	}
	if list.kind() != freelistPage || count > (uint64(len(list))-offset)/8 {
		return nil, nil, broken
	}
	for i := range count {
		id := order.Uint64(list[offset+8*i:])
		if id < 2 || id >= s.pages {
			return nil, nil, broken
		}
		ids = append(ids, id)
	}
	return ids, list, nil
}

// InUse returns the stretches of the file that are not free, without a look at the tree.
// It returns none if the list of free pages cannot be read.
func (s Snapshot) InUse() (stretches [][]byte) {
	ids, _, err := s.freePages()
	if err != nil {
		return nil
	}
	free := map[uint64]bool{s.end(): true}
	for _, id := range ids {
		free[id] = true
	}
	start := uint64(2)
	for id := start; id <= s.end(); id++ {
		if free[id] {
			stretches = append(stretches, s.data[start*s.pageSize:id*s.pageSize])
			start = id + 1
		}
	}
	return stretches
}
