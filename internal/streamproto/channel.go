package streamproto

import (
	"encoding/binary"
	"io"
	"sync"

	"golang.org/x/crypto/ssh"

	"github.com/hotbay/hotbay/api"
)

// The types of SSH channel.
const (
	// StreamChannel is opened by the framework, with an [api.StreamRequest] as JSON.
	StreamChannel = "stream@hotbay"
	// FilesChannel is opened by the executor, with a task's id. It is a put stream.
	FilesChannel = "files@hotbay"
)

// Why an executor rejects a stream.
const (
	// UnknownTask leaves it to the agent's other executors.
	UnknownTask = ssh.ConnectionFailed
	// TooMany means that a limit has been reached.
	TooMany = ssh.ResourceShortage
	// Refused means that no later try will succeed.
	Refused = ssh.Prohibited
)

// ArgvRequest is a session's request to run a command with no shell. Its payload is
// a JSON list. An empty one is for a shell.
const ArgvRequest = "argv@hotbay"

const (
	// A batch ends at its size, or after one write for each bytesPerWrite of that, since a
	// small write costs its reader a whole packet.
	largeBatch, smallBatch = 128 << 10, 8 << 10
	bytesPerWrite          = 256
	batchesInFlight        = 2

	markRequest, readRequest = "mark@hotbay", "read@hotbay"
)

// Channel is an SSH channel whose writer stays close behind its reader. SSH's own window
// would let 2 MiB pile up for each slow reader, in an executor that has 64 MiB in all.
//
// The writer marks the end of each batch, and the reader says when it has got that far.
// There is no half-close: a protocol that needs one has End.
type Channel struct {
	channel ssh.Channel
	closed  chan struct{}

	writing sync.Mutex
	// inFlight has a token for each batch that has been begun and not read.
	inFlight chan struct{}
	written  uint64
	// bytes and writes count those of the latest batch.
	batch, bytes, writes int

	reading sync.Mutex
	read    uint64
	marks   []uint64
}

// NewChannel takes over a channel that has just been opened or accepted.
func NewChannel(channel ssh.Channel, requests <-chan *ssh.Request) *Channel {
	c := &Channel{channel: channel, closed: make(chan struct{}), batch: largeBatch, inFlight: make(chan struct{}, batchesInFlight)}
	go func() {
		defer close(c.closed)
		for request := range requests {
			c.handle(request)
		}
	}()
	return c
}

// NewStream is NewChannel for the framework's end of a stream. It sends large batches only
// for the kinds of which an executor has few.
func NewStream(kind api.StreamKind, channel ssh.Channel, requests <-chan *ssh.Request) *Channel {
	c := NewChannel(channel, requests)
	if kind != api.StreamPut && kind != api.StreamSSH {
		c.batch = smallBatch
	}
	return c
}

func (c *Channel) handle(request *ssh.Request) {
	switch {
	case request.Type == markRequest && len(request.Payload) == 8:
		c.advance(0, binary.BigEndian.Uint64(request.Payload))
	case request.Type == readRequest:
		select {
		case <-c.inFlight:
		default:
		}
	default:
		_ = request.Reply(false, nil) // the channel may be closed
	}
}

// advance notes bytes that were read and marks that have come, and answers those that are due.
func (c *Channel) advance(n int, marks ...uint64) {
	c.reading.Lock()
	defer c.reading.Unlock()
	c.read += uint64(n)
	c.marks = append(c.marks, marks...)
	for len(c.marks) > 0 && c.marks[0] <= c.read {
		c.marks = c.marks[1:]
		_, _ = c.channel.SendRequest(readRequest, false, nil) // the channel may be closed
	}
}

func (c *Channel) Read(p []byte) (int, error) {
	n, err := c.channel.Read(p)
	c.advance(n)
	return n, err
}

// Write is safe for concurrent use, and keeps each call's bytes together.
func (c *Channel) Write(p []byte) (written int, err error) {
	c.writing.Lock()
	defer c.writing.Unlock()
	for err == nil && written < len(p) {
		if c.writes == 0 {
			select {
			case c.inFlight <- struct{}{}:
			case <-c.closed:
				return written, io.ErrClosedPipe
			}
		}
		var n int
		n, err = c.channel.Write(p[written:min(len(p), written+c.batch-c.bytes)])
		written += n
		c.written += uint64(n)
		c.bytes += n
		c.writes++
		if err == nil && (c.bytes == c.batch || c.writes == c.batch/bytesPerWrite) {
			c.bytes, c.writes = 0, 0
			_, err = c.channel.SendRequest(markRequest, false, binary.BigEndian.AppendUint64(nil, c.written))
		}
	}
	return written, err
}

// Close lets the other end read what has been written.
func (c *Channel) Close() error { return c.channel.Close() }

// Closed is closed when either end has closed the channel, or the connection is lost.
func (c *Channel) Closed() <-chan struct{} { return c.closed }

// Splice copies both ways, and closes both. When one end has closed, the other still
// gets all that it had written.
func Splice(a, b io.ReadWriteCloser) {
	forward := func(to, from io.ReadWriteCloser) {
		if _, err := io.Copy(to, from); err != nil {
			_, _ = io.Copy(io.Discard, from) // until the other direction has finished, and closed it
		}
		_ = to.Close()
	}
	var back sync.WaitGroup
	back.Go(func() { forward(a, b) })
	forward(b, a)
	back.Wait()
}
