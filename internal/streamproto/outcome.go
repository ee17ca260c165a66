package streamproto

import (
	"bufio"
	"errors"
	"fmt"
	"io"
	"strings"
)

const longestOutcome = 4096

// WriteOutcome sends one line: "ok", or else the error.
func WriteOutcome(w io.Writer, err error) {
	line := "ok"
	if err != nil {
		line = fmt.Sprintf("%.1000s", strings.Join(strings.Fields(err.Error()), " "))
	}
	fmt.Fprintln(w, line)
}

// ReadOutcome returns the error that was sent, or [ErrBroken] if the line is not whole.
func ReadOutcome(r io.Reader) error {
	switch line, err := bufio.NewReader(io.LimitReader(r, longestOutcome)).ReadString('\n'); {
	case err != nil:
		return ErrBroken
	case line == "ok\n":
		return nil
	default:
		return errors.New(strings.TrimSpace(line))
	}
}
