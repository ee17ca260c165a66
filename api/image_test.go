package api_test

import (
	"strings"
	"testing"

	"github.com/hotbay/hotbay/api"
)

func TestAnImageIsOnlyEverAName(t *testing.T) {
	sum := "sha256:" + strings.Repeat("0f", 32)
	for _, name := range []string{
		"debian", "docker:27", "lab/train_2:V1.0-rc_1", "Registry.example:5000/a/b-c", "localhost/oci:v1", "debian@" + sum, "a/b:v1@" + sum, sum,
	} {
		if err := api.CheckImage(name); err != nil {
			t.Error(err)
		}
	}
	for _, name := range []string{
		"", "--privileged", "-v", "a b", "a\n", "a\x00", "a;b", "é", "Debian", "/etc/shadow", "./a", "a/../b", "a//b", "a/", "a:", "a:-b", "a:b:c",
		"a@", "a@b", "a:b/c", "a/b:1/c", "docker://a", "oci-archive:/a", "oci-archive:a.tar", "dir:5000/a", "docker-daemon:a", strings.Repeat("a", 513),
	} {
		if api.CheckImage(name) == nil {
			t.Errorf("%q was accepted", name)
		}
	}
}

func TestOnlyAnOrdinaryTaskHasAnImage(t *testing.T) {
	for fields, mention := range map[string]string{
		`"capacity":true`:              "the capacity task",
		`"slurm":{"partition":"main"}`: "image: a Slurm job",
	} {
		if _, err := api.ParseSpec([]byte(`{"version":1,"image":"a",` + fields + `}`)); err == nil || !strings.Contains(err.Error(), mention) {
			t.Errorf("%s: got %v, want %q", fields, err, mention)
		}
	}
}
