// Sweep is a complete framework. It runs each of its arguments as a shell
// command with a card of its own, wherever one is free, and then exits.
//
//	sweep -master HOST:5050 'measure --rate 9600' 'measure --rate 115200'
package main

import (
	"context"
	"errors"
	"flag"
	"fmt"
	"log"

	"github.com/hotbay/hotbay/api"
	"github.com/hotbay/hotbay/framework"
	"github.com/hotbay/hotbay/mesos"
	"github.com/hotbay/hotbay/mesos/scheduler"
)

const maxTries = 5

type job struct {
	command string
	tries   int
}

var errDone = errors.New("done")

func main() {
	config := framework.Config{Name: "sweep"}
	master := flag.String("master", "localhost:5050", "the Mesos master, several, or zk://...")
	flag.StringVar(&config.Executor.Path, "executor", "hotbay-executor", "the executor's path on the agents")
	flag.StringVar(&config.User, "user", "nobody", "who runs the commands")
	flag.Parse()
	client, err := scheduler.NewClient(scheduler.Options{Master: *master})
	if err != nil {
		log.Fatal(err)
	}

	var waiting []job
	for _, command := range flag.Args() {
		waiting = append(waiting, job{command: command})
	}
	running, launches := map[string]job{}, 0
	fleet := framework.NewFleet(config)

	err = fleet.Run(context.Background(), client, func(updates []mesos.TaskStatus) error {
		for _, status := range updates {
			j, ours := running[status.TaskID.Value]
			outcome := framework.Judge(status, false)
			if !ours || outcome == framework.Pending {
				continue
			}
			delete(running, status.TaskID.Value)
			fmt.Printf("%s: %s: %s\n", j.command, status.State, status.Message)
			if j.tries++; outcome != framework.Done && j.tries < maxTries {
				waiting = append(waiting, j)
			}
		}
		for len(waiting) > 0 {
			task := framework.Task{
				ID:   fmt.Sprint("sweep-", launches),
				Spec: api.Spec{Command: []string{"sh", "-c", waiting[0].command}, Devices: []api.Request{{Class: "card"}}},
				Need: framework.Need{Amounts: map[string]float64{"cpus": 1, "mem": 128}},
			}
			if _, err := fleet.Place(task); errors.As(err, new(*framework.Wait)) {
				return nil // the rest are alike, and would wait too
			} else if err != nil {
				return err
			}
			running[task.ID], waiting, launches = waiting[0], waiting[1:], launches+1
		}
		if len(running) == 0 {
			return errDone
		}
		return nil
	})
	// With no failover timeout, Mesos now removes the framework and its executors.
	if !errors.Is(err, errDone) {
		log.Fatal(err)
	}
}
