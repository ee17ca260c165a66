package slurmcli

import (
	"context"
	"errors"
	"fmt"
	"strings"
)

// query runs a command, and parses its stdout.
func query[T any](ctx context.Context, c Client, parse func(string) (T, error), args ...string) (none T, _ error) {
	stdout, _, err := c(ctx, Command{Args: args})
	if err != nil {
		return none, err
	}
	return parse(stdout)
}

// Node describes one node.
func (c Client) Node(ctx context.Context, name string) (Node, error) {
	return query(ctx, c, parseNode, "scontrol", "-a", "-d", "show", "node", name)
}

// Partitions leaves out one that Slurm does not have, or that has no node. It takes
// two calls, since sinfo counts what Slurm keeps for the system as idle.
func (c Client) Partitions(ctx context.Context, names []string) (map[string]Partition, error) {
	out, stderr, err := c(ctx, Command{Args: []string{"sinfo", "-h", "-N", "-p", strings.Join(names, ","), "-O", sinfoFormat}})
	if err != nil {
		return nil, err
	}
	if column := missingColumn(stderr); column != "" {
		return nil, c.lacksColumn(ctx, "sinfo", column)
	}
	found, err := parsePartitions(out)
	if errors.Is(err, errNoState) {
		return nil, c.lacksColumn(ctx, "sinfo", "StateComplete")
	} else if err != nil || len(found) == 0 {
		return found, err
	}
	// scontrol fetches every node whichever it is asked for, and a list of them may not fit in an argument.
	records, err := query(ctx, c, nodeRecords, "scontrol", "-a", "show", "node")
	if err != nil {
		return nil, err
	}
	return found, deductSystem(found, records)
}

// Reservations lists those that have nodes, and are active or yet to start.
func (c Client) Reservations(ctx context.Context) ([]Reservation, error) {
	out, _, err := c(ctx, Command{Args: []string{"scontrol", "-o", "show", "reservation"}, Env: []string{"SLURM_TIME_FORMAT=%s"}})
	if err != nil {
		return nil, err
	}
	return parseReservations(out)
}

// Terms describes one partition.
func (c Client) Terms(ctx context.Context, partition string) (Terms, error) {
	out, _, err := c(ctx, Command{Args: []string{"scontrol", "-a", "show", "partition", partition}})
	if err != nil && strings.Contains(err.Error(), "not found") {
		return Terms{Partition: partition}, nil
	} else if err != nil {
		return Terms{}, err
	}
	return parseTerms(partition, out)
}

// lacksColumn asks a program for its release, and words the error.
func (c Client) lacksColumn(ctx context.Context, program, column string) error {
	release := "this release of Slurm"
	out, _, _ := c(ctx, Command{Args: []string{program, "--version"}}) // the column is the news, even without it
	if number := releaseNumber().FindString(out); number != "" {
		release = "Slurm " + number
	}
	return fmt.Errorf("%s of %s has no column %s: Hotbay needs Slurm %s or later", program, release, column, oldestRelease)
}
