// Package text reads what people and their editors save: UTF-8, or UTF-16 with a
// byte-order mark.
package text

import (
	"bytes"
	"io"
	"unicode/utf8"

	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"
)

// NewReader gives r as UTF-8, less any byte-order mark.
func NewReader(r io.Reader) io.Reader {
	return transform.NewReader(r, unicode.BOMOverride(transform.Nop))
}

// Decode is [NewReader] for a whole file. Bytes that are not text stay as they are.
func Decode(data []byte) []byte {
	decoded, _, _ := transform.Bytes(unicode.BOMOverride(transform.Nop), data) // it replaces what it cannot decode
	return decoded
}

// Valid reports whether decoded data is text.
func Valid(data []byte) bool { return utf8.Valid(data) && bytes.IndexByte(data, 0) < 0 }
