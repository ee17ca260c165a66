package taskinfo

import (
	"cmp"
	"errors"
	"fmt"
	"math"
	"net/url"
	"strings"
	"time"

	"github.com/hotbay/hotbay/internal/runner/health"
	"github.com/hotbay/hotbay/mesos"
)

// shortestInterval keeps a check with an interval of zero from spinning.
const shortestInterval = 50 * time.Millisecond

func readHealthCheck(given mesos.HealthCheck) (*health.Check, error) {
	schedule, err := readSchedule(given)
	if err != nil {
		return nil, err
	}
	check := &health.Check{Schedule: schedule}
	switch given.Type {
	case mesos.HealthCheckCommand:
		check.Command, err = readCommand(given.Command)
		if err != nil {
			err = fmt.Errorf("command.%w", err)
		}
	case mesos.HealthCheckHTTP:
		check.Probe, err = readHTTPProbe(given.HTTP)
	case mesos.HealthCheckTCP:
		check.Probe, err = readTCPProbe(given.TCP)
	default:
		err = fmt.Errorf("type: %q is not COMMAND, HTTP or TCP", given.Type)
	}
	return check, err
}

// readSchedule fills in Mesos' own defaults.
func readSchedule(check mesos.HealthCheck) (s health.Schedule, err error) {
	seconds := func(field string, given *float64, fallback float64) time.Duration {
		given = cmp.Or(given, &fallback)
		if *given < 0 {
			err = fmt.Errorf("%s: %v is negative", field, *given)
		}
		return time.Duration(min(*given, math.MaxInt32) * float64(time.Second))
	}
	s = health.Schedule{
		Delay:    seconds("delay_seconds", check.DelaySeconds, 15),
		Interval: max(seconds("interval_seconds", check.IntervalSeconds, 10), shortestInterval),
		Timeout:  seconds("timeout_seconds", check.TimeoutSeconds, 20),
		Grace:    seconds("grace_period_seconds", check.GracePeriodSeconds, 10),
		Failures: *cmp.Or(check.ConsecutiveFailures, new(uint32(3))),
	}
	return s, err
}

func readTCPProbe(check *mesos.TCPCheckInfo) (health.Probe, error) {
	if check == nil {
		return nil, errors.New("tcp: missing")
	}
	address, err := loopback(check.Protocol, check.Port)
	if err != nil {
		return nil, fmt.Errorf("tcp.%w", err)
	}
	return health.TCP(address), nil
}

func readHTTPProbe(check *mesos.HTTPCheckInfo) (health.Probe, error) {
	if check == nil {
		return nil, errors.New("http: missing")
	}
	address, err := loopback(check.Protocol, check.Port)
	if err != nil {
		return nil, fmt.Errorf("http.%w", err)
	}
	scheme := cmp.Or(check.Scheme, "http")
	if scheme != "http" && scheme != "https" {
		return nil, fmt.Errorf("http.scheme: %.40q is neither http nor https", scheme)
	}
	path := cmp.Or(check.Path, "/")
	target := scheme + "://" + address + path
	if _, err := url.Parse(target); err != nil || !strings.HasPrefix(path, "/") {
		return nil, fmt.Errorf("http.path: %.80q is not a path that starts with /", path)
	}
	return health.HTTP(target, check.Statuses), nil
}

func loopback(protocol mesos.Protocol, port uint32) (string, error) {
	if port == 0 || port > 65535 {
		return "", fmt.Errorf("port: %d is not a port", port)
	}
	if protocol == mesos.IPv6 {
		return fmt.Sprintf("[::1]:%d", port), nil
	}
	return fmt.Sprintf("127.0.0.1:%d", port), nil
}
