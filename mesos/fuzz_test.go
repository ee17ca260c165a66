package mesos

import (
	"bytes"
	"encoding/json"
	"errors"
	"testing"

	"github.com/hotbay/hotbay/mesos/internal/httpapi"
)

func FuzzRecordIO(f *testing.F) {
	f.Add([]byte("2\n{}0\n13\n{\"a\":\"b\\\"cd\"}"), uint8(8))
	f.Add([]byte("999999999999\n{"), uint8(200))
	f.Fuzz(func(t *testing.T, stream []byte, limit uint8) {
		records := NewRecordReader(bytes.NewReader(stream), int(limit))
		for range len(stream) + 1 {
			record, err := records.Next()
			if len(record) > int(limit) || err == nil && !bytes.Contains(stream, record) {
				t.Fatalf("got %q and %v", record, err)
			} else if err != nil && !errors.Is(err, ErrFrameTooLarge) {
				return
			}
		}
		t.Error("the stream has more records than bytes")
	})
}

// No record, whatever is in it, may end the stream or spoil the next.
func FuzzEvent(f *testing.F) {
	f.Add([]byte(`{"type":"LAUNCH","launch":{"task":{"task_id":{"value":"NaN"},"limits":{"cpus":{"value":Infinity}},"resources":[{"name":"a","set":{"item":["b"]}}]}}}`))
	f.Add([]byte(`{"type":"LAUNCH_GROUP","launch_group":{"task_group":{"tasks":[{"task_id":{"value":"t"},"data":7}]}}}`))
	f.Fuzz(func(t *testing.T, record []byte) {
		if json.Valid(record) && !bytes.Equal(httpapi.QuoteNonFinite(record), record) {
			t.Error("sound JSON was mended")
		}
		var frames bytes.Buffer
		_, _ = WriteRecord(&frames, record), WriteRecord(&frames, []byte(`{"type":"SHUTDOWN"}`))
		stream := Stream{records: NewRecordReader(&frames, 200)}
		if _, err := stream.Next(); err != nil && !errors.Is(err, ErrBadEvent) {
			t.Error(err)
		}
		if next, err := stream.Next(); err != nil || next.Type != EventShutdown {
			t.Errorf("then got %+v, %v", next, err)
		}
	})
}

func FuzzDuration(f *testing.F) {
	f.Add("1.5mins")
	f.Add("1e300weeks")
	f.Fuzz(func(t *testing.T, text string) {
		if d, err := parseDuration(text); d < 0 || err != nil && d != 0 {
			t.Errorf("got %s, %v", d, err)
		}
	})
}
