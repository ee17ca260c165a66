package slurmcli

import (
	"fmt"
	"testing"
)

const idleNode = "NodeName=n State=IDLE CPUAlloc=0 AllocMem=0 Gres=(null) Sockets=2 CoresPerSocket=4 ThreadsPerCore=2 "

func TestWhatSlurmKeepsForTheSystemIsNotForJobs(t *testing.T) {
	for text, want := range map[string]string{
		"CPUTot=16 RealMemory=8192": "16+0 8192+0",
		"CPUTot=16 CPUEfctv=12 RealMemory=8192 CoreSpecCount=2 MemSpecLimit=1024": "12+4 7168+1024",
		"CPUTot=16 RealMemory=8192 CoreSpecCount=2":                               "12+4 8192+0",
		"CPUTot=8 RealMemory=8192 CoreSpecCount=2":                                "6+2 8192+0",
		"CPUTot=16 RealMemory=8192 CoreSpecCount=2 CPUSpecList=6-7,14-15":         "12+4 8192+0",
		"CPUTot=16 RealMemory=8192 CPUSpecList=0-2":                               "12+4 8192+0",
		"CPUTot=16 RealMemory=8192 CoreSpecCount=99 MemSpecLimit=9999":            "0+16 0+8192",
	} {
		n, err := parseNode(idleNode + text)
		if got := fmt.Sprintf("%d+%d %d+%d", n.CPUs, n.SystemCPUs, n.Mem, n.SystemMem); err != nil || got != want {
			t.Errorf("%s: got %s, %v; want %s", text, got, err, want)
		}
	}
}

func TestFeaturesAndUncountedMemory(t *testing.T) {
	for text, want := range map[string]string{
		"RealMemory=1 AvailableFeatures=(null)":                                   "[] false",
		"RealMemory=2 MemSpecLimit=1 AvailableFeatures=ib,avx2 ActiveFeatures=ib": "[ib avx2] true",
	} {
		n, err := parseNode(idleNode + "CPUTot=16 " + text)
		if got := fmt.Sprint(n.Features, n.CountsMemory()); err != nil || got != want {
			t.Errorf("%s: got %s, %v; want %s", text, got, err, want)
		}
	}
}
