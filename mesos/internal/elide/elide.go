// Package elide shrinks a JSON document as it streams past, by blanking its
// long strings.
package elide

// longestKept is well above the longest id that Mesos allows, even escaped.
const longestKept = 2048

// Buffer collects the JSON that is written to it.
type Buffer struct {
	out      []byte
	limit    int
	overflow bool

	inString, escaped bool
	// The open string starts at out[start], and has had length bytes so far.
	start, length int
}

// NewBuffer returns a Buffer that gives up when the result exceeds limit bytes.
func NewBuffer(limit int) *Buffer { return &Buffer{limit: limit} }

// Write never fails, so that the whole document is consumed.
func (b *Buffer) Write(p []byte) (int, error) {
	for i := 0; i < len(p) && !b.overflow; i++ {
		b.add(p[i])
	}
	return len(p), nil
}

func (b *Buffer) add(c byte) {
	if b.inString && (b.escaped || c != '"') {
		b.escaped = !b.escaped && c == '\\'
		if b.length++; b.length > longestKept {
			b.out = b.out[:b.start]
		} else {
			b.out = append(b.out, c)
		}
		return
	}
	b.out = append(b.out, c)
	b.overflow = len(b.out) > b.limit
	if c == '"' {
		b.inString = !b.inString
		b.start, b.length = len(b.out), 0
	}
}

// Bytes returns the shrunken document, or nil if it exceeds the limit.
func (b *Buffer) Bytes() []byte {
	if b.overflow || len(b.out) > b.limit {
		return nil
	}
	return b.out
}
