package cmdutil

import (
	"io"
	"log"
	"net/http/httptest"
	"path/filepath"
	"strings"
	"testing"
)

func TestAdviceFitsWhyTheSchedulerCannotBeReached(t *testing.T) {
	untrusted := httptest.NewUnstartedServer(nil)
	untrusted.Config.ErrorLog = log.New(io.Discard, "", 0)
	untrusted.StartTLS()
	defer untrusted.Close()
	stopped := httptest.NewServer(nil)
	stopped.Close()
	for login, want := range map[Login]string{
		{Address: filepath.Join(t.TempDir(), "none")}: "sudo hotbay up",
		{Address: "lab1:9850"}:                        "write https://lab1:9850",
		{Address: stopped.URL}:                        "with --listen?",
		{Address: untrusted.URL}:                      "$HOTBAY_TOKEN is empty",
		{Address: untrusted.URL, Token: "half"}:       "pasted whole",
	} {
		client, err := login.Client()
		if err == nil {
			_, err = client.Cluster(t.Context())
		}
		if err = WithAdvice(err); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%+v: got %v, want %q", login, err, want)
		}
	}
}
