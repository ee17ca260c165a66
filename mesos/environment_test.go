package mesos_test

import (
	"maps"
	"strings"
	"testing"
	"time"

	"github.com/hotbay/hotbay/mesos"
)

type variables map[string]string

// parse starts from what a Mesos 1.12 agent gives its executor.
func parse(changes variables) (mesos.Environment, error) {
	env := variables{
		"MESOS_EXECUTOR_ID": "dev", "MESOS_FRAMEWORK_ID": "f-0000", "MESOS_SANDBOX": "/sandbox", "MESOS_DIRECTORY": "/host",
		"MESOS_AGENT_ENDPOINT": "127.0.0.1:15051", "MESOS_SLAVE_PID": "slave(1)@127.0.0.1:15052",
		"MESOS_CHECKPOINT": "1", "MESOS_RECOVERY_TIMEOUT": "15mins", "MESOS_EXECUTOR_SHUTDOWN_GRACE_PERIOD": "2.5secs",
	}
	maps.Copy(env, changes)
	return mesos.ParseEnvironment(func(name string) string { return env[name] })
}

func TestParseEnvironment(t *testing.T) {
	env, err := parse(nil)
	if err != nil || env.ExecutorID != "dev" || env.FrameworkID != "f-0000" || env.Sandbox != "/sandbox" || env.Endpoint != "127.0.0.1:15051" ||
		env.RecoveryTimeout != 15*time.Minute || env.ShutdownGracePeriod != 2500*time.Millisecond || env.TLS != nil {
		t.Errorf("got %+v, %v", env, err)
	}
	env, err = parse(variables{"MESOS_CHECKPOINT": "0", "MESOS_AGENT_ENDPOINT": "", "MESOS_SANDBOX": ""})
	if err != nil || env.RecoveryTimeout != 0 || env.Endpoint != "127.0.0.1:15052" || env.Sandbox != "/host" {
		t.Errorf("got %+v, %v", env, err)
	}
}

func TestTheAgentIsVerifiedOnlyOnRequest(t *testing.T) {
	for name, verified := range map[string]bool{"LIBPROCESS_SSL_VERIFY_SERVER_CERT": true, "SSL_VERIFY_CERT": true, "LIBPROCESS_SSL_SUPPORT_DOWNGRADE": false} {
		if env, err := parse(variables{"LIBPROCESS_SSL_ENABLED": "1", name: "true"}); err != nil || env.TLS.InsecureSkipVerify == verified {
			t.Errorf("%s: got %+v, %v", name, env.TLS, err)
		}
	}
}

func TestParseEnvironmentNamesTheVariable(t *testing.T) {
	for want, changes := range map[string]variables{
		"MESOS_FRAMEWORK_ID is not set":       {"MESOS_FRAMEWORK_ID": ""},
		`MESOS_RECOVERY_TIMEOUT: "15" is not`: {"MESOS_RECOVERY_TIMEOUT": "15"},
		"LIBPROCESS_SSL_CERT_FILE":            {"LIBPROCESS_SSL_ENABLED": "true", "LIBPROCESS_SSL_CERT_FILE": "/nowhere"},
		"no PEM certificate":                  {"SSL_ENABLED": "true", "SSL_VERIFY_CERT": "true", "SSL_CA_DIR": t.TempDir()},
	} {
		if _, err := parse(changes); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("got %v, want %q", err, want)
		}
	}
}
