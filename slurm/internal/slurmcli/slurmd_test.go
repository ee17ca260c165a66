package slurmcli

import (
	"context"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
)

func TestSlurmdIsToldOfADynamicNodesGRES(t *testing.T) {
	for _, c := range []struct{ state, gres, want string }{
		{"idle", "gpu:2", "slurmd -G -N n"},
		{"idle+dynamic_future", "gpu:2", "slurmd -G -N n"},
		{"mixed+dynamic_norm", "gpu:2", "slurmd -G -N n -Z --conf Gres=gpu:2"},
		{"idle+dynamic_norm", "gpu:b:1(S:1),gpu:a:2(S:0),shard:b:4,shard:a:1K", "slurmd -G -N n -Z --conf Gres=gpu:b:1,gpu:a:2,shard:1028"},
	} {
		var got string
		slurm := Client(func(_ context.Context, command Command) (string, string, error) {
			got = strings.Join(command.Args, " ")
			return "", "", nil
		})
		gres, _ := parseGRES(c.gres)
		if _, err := slurm.Units(t.Context(), Node{Name: "n", State: c.state, GRES: gres}); err != nil || got != c.want {
			t.Errorf("%+v: got %s, %v", c, got, err)
		}
	}
}

func TestAPreferredConfIsUsedOnceItExists(t *testing.T) {
	path := filepath.Join(t.TempDir(), "slurm.conf")
	var env []string
	slurm := Client(func(_ context.Context, command Command) (string, string, error) {
		env = command.Env
		return "", "", nil
	}).PreferConf(path)
	if _, err := slurm.Units(t.Context(), Node{Name: "n"}); err != nil || env != nil {
		t.Errorf("without the file: got %q, %v", env, err)
	}
	if err := os.WriteFile(path, nil, 0o600); err != nil {
		t.Fatal(err)
	}
	if _, err := slurm.Units(t.Context(), Node{Name: "n"}); err != nil || !slices.Equal(env, []string{"SLURM_CONF=" + path}) {
		t.Errorf("with the file: got %q, %v", env, err)
	}
}

func TestTheShardsOfADeviceWithSeveralFilesAreOneUnit(t *testing.T) {
	units, err := parseUnits("Gres Name=shard Count=0 File=/dev/g0,/dev/cap1\nGres Name=shard Count=4 File=/dev/g0,/dev/cap2")
	if want := "[{shard  0 [/dev/g0 /dev/cap1]} {shard  1 [/dev/g0 /dev/cap2]}]"; err != nil || fmt.Sprint(units) != want {
		t.Errorf("got %v, %v", units, err)
	}
}
