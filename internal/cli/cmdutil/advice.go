package cmdutil

import (
	"errors"
	"fmt"
	"net"
	"strings"

	"github.com/hotbay/hotbay/internal/jobs"
)

// WithAdvice adds what to do about a scheduler that cannot be reached. Other errors stay as they are.
func WithAdvice(err error) error {
	if unreachable, ok := errors.AsType[*jobs.UnreachableError](err); ok {
		if advice := adviceFor(unreachable); advice != "" {
			return fmt.Errorf("%w\n%s", err, advice)
		}
	}
	return err
}

func adviceFor(e *jobs.UnreachableError) string {
	untrusted := strings.Contains(e.Cause.Error(), "x509:")
	failed, _ := errors.AsType[*net.OpError](e.Cause)
	switch {
	case untrusted && !e.HasToken:
		return "$HOTBAY_TOKEN is empty. A token from hotbay token also names the certificate to trust."
	case untrusted:
		return "A token from hotbay token names the certificate to trust: was it pasted whole, and without quotes?"
	case failed == nil || failed.Op != "dial":
		return ""
	case failed.Net != "unix":
		return "Does it run there, with --listen? The address is from --socket, $" + SocketVariable + " or hotbay login."
	case strings.Contains(e.Address, ":") && !strings.Contains(e.Address, "/"):
		return "That was taken for the path of a socket. For another machine, write https://" + e.Address
	default:
		return "Start one with sudo hotbay up or hotbay dev, or name one with hotbay login or $" + SocketVariable + "."
	}
}
