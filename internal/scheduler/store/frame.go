package store

import (
	"bytes"
	"encoding/binary"
	"encoding/json"
	"hash/crc64"
	"iter"
)

// A frame is a value in the file. It says itself what it is, so that it can be found
// where the pages around it are broken. Its numbers are big-endian:
//
//	mark 4, checksum of the rest 8, generation 8, bucket 1, key's size 1, JSON's size 4, key, JSON
type frame []byte

// frameMark cannot occur in JSON, which is UTF-8.
const frameMark = "\xffHB" + version

const (
	checksumAt, generationAt, bucketAt, keySizeAt, sizeAt = 4, 12, 20, 21, 22
	frameHeaderSize                                       = 26
)

var crcTable = crc64.MakeTable(crc64.ECMA)

// slot is a bucket and a key in it.
type slot struct {
	bucket bucket
	key    string
}

func newFrame[T header | Record | usageRow | witness](at slot, generation uint64, value *T) (frame, error) {
	var encoded bytes.Buffer
	encoder := json.NewEncoder(&encoded)
	encoder.SetEscapeHTML(false) // it would make a script up to six times its size
	if err := encoder.Encode(value); err != nil {
		return nil, err
	}
	data := encoded.Bytes()
	f := make(frame, generationAt, frameHeaderSize+len(at.key)+len(data))
	copy(f, frameMark)
	f = binary.BigEndian.AppendUint64(f, generation)
	f = append(f, byte(at.bucket), byte(len(at.key)))
	f = binary.BigEndian.AppendUint32(f, uint32(len(data)))
	f = append(append(f, at.key...), data...)
	binary.BigEndian.PutUint64(f[checksumAt:], crc64.Checksum(f[generationAt:], crcTable))
	return f, nil
}

// frameAt returns the intact frame with which data starts, or nil.
func frameAt(data []byte) frame {
	if len(data) < frameHeaderSize || string(data[:checksumAt]) != frameMark {
		return nil
	}
	size := frameHeaderSize + uint64(data[keySizeAt]) + uint64(binary.BigEndian.Uint32(data[sizeAt:]))
	if size > uint64(len(data)) || crc64.Checksum(data[generationAt:size], crcTable) != frame(data).checksum() {
		return nil
	}
	return data[:size]
}

// framesIn finds the intact frames anywhere in data.
func framesIn(data []byte) iter.Seq[frame] {
	return func(yield func(frame) bool) {
		for rest := data; ; rest = rest[1:] {
			i := bytes.Index(rest, []byte(frameMark))
			if i < 0 {
				return
			}
			rest = rest[i:]
			if f := frameAt(rest); f != nil && !yield(f) {
				return
			}
		}
	}
}

// checksum is what the frame claims, or 0 if it is too short to have one.
func (f frame) checksum() uint64 {
	if len(f) < generationAt {
		return 0
	}
	return binary.BigEndian.Uint64(f[checksumAt:])
}

// generation is that of the write which stored it.
func (f frame) generation() uint64 { return binary.BigEndian.Uint64(f[generationAt:]) }

func (f frame) slot() slot {
	return slot{bucket(f[bucketAt]), string(f[frameHeaderSize:][:f[keySizeAt]])}
}

func (f frame) json() []byte { return f[frameHeaderSize+int(f[keySizeAt]):] }
