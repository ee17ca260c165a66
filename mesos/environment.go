package mesos

import (
	"cmp"
	"crypto/tls"
	"fmt"
	"math"
	"strconv"
	"strings"
	"time"
)

// Environment is what an agent tells the executor that it starts.
type Environment struct {
	FrameworkID string
	ExecutorID  string
	// Sandbox is the executor's folder, as the executor sees it.
	Sandbox string
	// Directory is the same folder, as the agent sees it.
	Directory string

	// Endpoint is the agent's host:port.
	Endpoint string
	// DomainSocket, if set, is used in place of Endpoint and TLS.
	DomainSocket string
	// TLS is nil for plain HTTP.
	TLS *tls.Config
	// Token is the bearer token, if the agent authenticates executors.
	Token string

	// RecoveryTimeout is how long to wait for an agent that has gone away. It
	// is zero when the framework does not checkpoint: no agent will come back
	// for this executor.
	RecoveryTimeout time.Duration
	// ShutdownGracePeriod is how long after SHUTDOWN the agent kills the executor.
	ShutdownGracePeriod time.Duration

	// process is the agent's name within its server, such as "slave(1)". Over
	// a domain socket, only paths that start with it reach the agent.
	process string
}

// ParseEnvironment reads the agent's variables through getenv, which is usually
// [os.Getenv], and loads the TLS files that they name.
func ParseEnvironment(getenv func(string) string) (Environment, error) {
	process, address, _ := strings.Cut(getenv("MESOS_SLAVE_PID"), "@")
	env := Environment{
		FrameworkID:  getenv("MESOS_FRAMEWORK_ID"),
		ExecutorID:   getenv("MESOS_EXECUTOR_ID"),
		Sandbox:      cmp.Or(getenv("MESOS_SANDBOX"), getenv("MESOS_DIRECTORY")),
		Directory:    cmp.Or(getenv("MESOS_DIRECTORY"), getenv("MESOS_SANDBOX")),
		Endpoint:     cmp.Or(getenv("MESOS_AGENT_ENDPOINT"), address),
		DomainSocket: getenv("MESOS_DOMAIN_SOCKET"),
		Token:        getenv("MESOS_EXECUTOR_AUTHENTICATION_TOKEN"),
		process:      process,
	}
	for _, required := range []struct{ name, value string }{
		{"MESOS_FRAMEWORK_ID", env.FrameworkID},
		{"MESOS_EXECUTOR_ID", env.ExecutorID},
		{"MESOS_AGENT_ENDPOINT", cmp.Or(env.Endpoint, env.DomainSocket)},
		{"MESOS_SANDBOX", env.Sandbox},
	} {
		if required.value == "" {
			return Environment{}, fmt.Errorf("%s is not set: an executor must be started by a Mesos agent", required.name)
		}
	}

	var err error
	duration := func(name, fallback string) time.Duration {
		d, bad := parseDuration(cmp.Or(getenv(name), fallback))
		if bad != nil {
			err = fmt.Errorf("%s: %w", name, bad)
		}
		return d
	}
	env.ShutdownGracePeriod = duration("MESOS_EXECUTOR_SHUTDOWN_GRACE_PERIOD", "5secs")
	if isTrue(getenv("MESOS_CHECKPOINT")) {
		env.RecoveryTimeout = duration("MESOS_RECOVERY_TIMEOUT", "15mins")
	}
	if err == nil && env.DomainSocket == "" {
		env.TLS, err = parseTLS(getenv)
	}
	if err != nil {
		return Environment{}, err
	}
	return env, nil
}

func isTrue(flag string) bool { return flag == "1" || flag == "true" }

var durationUnits = map[string]time.Duration{
	"ns": time.Nanosecond, "us": time.Microsecond, "ms": time.Millisecond,
	"secs": time.Second, "mins": time.Minute, "hrs": time.Hour,
	"days": 24 * time.Hour, "weeks": 7 * 24 * time.Hour,
}

// parseDuration reads a duration as Mesos' flags and environment write it, such
// as "5secs" or "1.5mins".
func parseDuration(s string) (time.Duration, error) {
	number := strings.TrimRight(s, "abcdefghijklmnopqrstuvwxyz")
	unit, known := durationUnits[s[len(number):]]
	value, err := strconv.ParseFloat(number, 64)
	if !known || err != nil || !(value >= 0) {
		return 0, fmt.Errorf("%q is not a Mesos duration such as 5secs or 15mins", s)
	}
	if ns := math.Round(value * float64(unit)); ns < math.MaxInt64 {
		return time.Duration(ns), nil
	}
	return math.MaxInt64, nil
}
