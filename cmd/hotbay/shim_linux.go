package main

import "github.com/hotbay/hotbay/cgroup"

func init() { cgroup.RunShim() } // for the doctor's trial task
