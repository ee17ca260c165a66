package mesos_test

import (
	"bytes"
	"errors"
	"io"
	"strings"
	"testing"
	"testing/iotest"

	"pgregory.net/rapid"

	"github.com/hotbay/hotbay/mesos"
)

func frames(records ...string) *bytes.Buffer {
	var stream bytes.Buffer
	for _, record := range records {
		_ = mesos.WriteRecord(&stream, []byte(record))
	}
	return &stream
}

func TestRecordsSurviveAnySplit(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		records := rapid.SliceOf(rapid.String()).Draw(t, "records")
		reader := mesos.NewRecordReader(iotest.OneByteReader(frames(records...)), 1<<20)
		for _, want := range records {
			if got, err := reader.Next(); string(got) != want || err != nil {
				t.Fatalf("got %q and %v, want %q", got, err, want)
			}
		}
		if _, err := reader.Next(); !errors.Is(err, io.EOF) {
			t.Fatalf("got %v at the end", err)
		}
	})
}

func TestABrokenStreamIsNotAnEnd(t *testing.T) {
	for stream, want := range map[string]string{
		"5\nabc":                  "unexpected EOF",
		"5\n":                     "unexpected EOF",
		"12":                      "unexpected EOF",
		"999999999999\n{":         "unexpected EOF",
		"-1\n":                    "not a length",
		"\n":                      "not a length",
		"<html>\n":                "not a length",
		strings.Repeat("9", 9000): "not a length",
		strings.Repeat("0", 9000): "not a length",
	} {
		_, err := mesos.NewRecordReader(strings.NewReader(stream), 100).Next()
		if err == nil || errors.Is(err, io.EOF) || !strings.Contains(err.Error(), want) {
			t.Errorf("%.20q: got %v, want %q", stream, err, want)
		}
	}
}

func TestAnOversizedRecordIsShrunkAndTheStreamGoesOn(t *testing.T) {
	long := strings.Repeat(`a\/\"\\`, 2000)
	reader := mesos.NewRecordReader(frames(`{"data":"`+long+`","id":"a\"\\"}`, "["+strings.Repeat("1,", 5000)+"1]", "{}"), 4000)
	for _, want := range []struct {
		record string
		err    error
	}{
		{`{"data":"","id":"a\"\\"}`, mesos.ErrFrameTooLarge},
		{"", mesos.ErrFrameTooLarge},
		{"{}", nil},
	} {
		if got, err := reader.Next(); string(got) != want.record || !errors.Is(err, want.err) {
			t.Errorf("got %.60q and %v, want %+v", got, err, want)
		}
	}
}
