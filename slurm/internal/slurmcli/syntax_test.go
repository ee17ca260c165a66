package slurmcli

import (
	"context"
	"fmt"
	"testing"
)

func TestGRESInEverySpelling(t *testing.T) {
	for text, want := range map[string]string{
		"(null)":                            "[]",
		"gpu:a100:3(IDX:0,2-3),card:1":      "[{gpu a100 3 [0 2 3]} {card  1 []}]",
		"gpu:(null):2(IDX:0-1),mps:0":       "[{gpu  2 [0 1]} {mps  0 []}]",
		"gpu:a100:0(IDX:N/A),gpu:g:0(IDX:)": "[{gpu a100 0 []} {gpu g 0 []}]",
		"gpu:2080:4(S:0-1)":                 "[{gpu 2080 4 []}]",
		"gpu:1g.5gb:1(S:0)(IDX:6)":          "[{gpu 1g.5gb 1 [6]}]",
		"shard:a100:3(0/2,1/2,2/2)":         "[{shard a100 3 [1 2]}]",
		"shard:1(-/2,1/2,0/0)":              "[{shard  1 [1]}]",
		"gres:gpu,gres/gpu:a100=2":          "[{gpu  1 []} {gpu a100 2 []}]",
		"gres/gpu:80gb,gres/gpu:8b":         "[{gpu 80gb 1 []} {gpu 8b 1 []}]",
		"gres/gpu:a100":                     "[{gpu a100 1 []}]",
		"gpu(IDX:0-1),card(CNT:3)":          "[{gpu  2 [0 1]} {card  3 []}]",
		"bandwidth:lustre:no_consume:4K":    "[{bandwidth lustre 4096 []}]",
	} {
		if got, err := parseGRES(text); err != nil || fmt.Sprint(got) != want {
			t.Errorf("%s: got %v, %v", text, got, err)
		}
	}
}

func TestLists(t *testing.T) {
	for text, want := range map[string]string{
		"n[08-10,7]x[1-2],m1": "[n08x1 n08x2 n09x1 n09x2 n10x1 n10x2 n7x1 n7x2 m1] <nil>",
		"n[1-":                `[] "n[1-" is not a list of names`,
		"n[3-1]":              `[] "n[3-1]" is not a list of names`,
		"n[1-999][1-999]":     `[] "n[1-999][1-999]" is not a list of names`,
	} {
		if names, err := expand(text); fmt.Sprint(names, " ", err) != want {
			t.Errorf("%s: got %v, %v", text, names, err)
		}
	}
}

func TestNodeStates(t *testing.T) {
	for state, want := range map[string]bool{
		"idle": true, "mixed+planned": true, "idle+dynamic_norm+a_later_flag": true, "allocated+completing": true,
		"idle+not_responding": false, "idle*": false, "mixed+drain": false, "idle+powered_down": false, "future": false, "unknown": false,
	} {
		if got := (Node{State: state}).InService(); got != want {
			t.Errorf("%s: got %t", state, got)
		}
	}
}

func TestExitCodes(t *testing.T) {
	for text, want := range map[string]string{"768": "3 false", "3:0": "3 false", "11": "-1 true", "0:11": "-1 true", "0": "0 false"} {
		if status := parseExit(text); fmt.Sprint(status.ExitStatus(), status.Signaled()) != want {
			t.Errorf("%s: got %#x", text, status)
		}
	}
}

func TestUnitsOfALaterRelease(t *testing.T) {
	slurm := Client(func(context.Context, Command) (string, string, error) {
		return `[2026-01-01T00:00:00.000] Gres Name=gpu Type=1g.5gb Count=1 Index=12 ID=7696487 File=/dev/nvidia0,/dev/cap[12-13] Cores=0-3 Flags=HAS_FILE
Gres Name=gpu Type=a100 Count=2 Index=1 ID=7696487 File=/dev/nvidia[1-2] Links=-1,0
Gres Name=shard Type=(null) Count=4 Index=1 File=/dev/nvidia1`, "", nil
	})
	const want = "[{gpu 1g.5gb 0 [/dev/nvidia0 /dev/cap12 /dev/cap13]} {gpu a100 1 [/dev/nvidia1]} {gpu a100 2 [/dev/nvidia2]} {shard  0 [/dev/nvidia1]}]"
	if units, err := slurm.Units(t.Context(), Node{Name: "n"}); err != nil || fmt.Sprint(units) != want {
		t.Errorf("got %v, %v", units, err)
	}
}
