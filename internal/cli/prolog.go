package cli

import (
	"context"
	"crypto/rand"
	"errors"
	"log/slog"
	"slices"
	"strings"
	"time"

	"github.com/hotbay/hotbay/api"
	"github.com/hotbay/hotbay/devicemgr"
	"github.com/hotbay/hotbay/internal/config"
	"github.com/hotbay/hotbay/internal/node"
	"github.com/hotbay/hotbay/slurm"
)

// evictionPatience is what a Prolog may take beyond its poll and max_wait.
const evictionPatience = time.Second

// makeWay returns when no borrower has what Slurm's jobs need. Each executor comes
// to the same victims from the poll, and evicts its own. If Slurm does not say what
// the job has, every borrower has to go.
func makeWay(ctx context.Context, c config.Config) error {
	registry := devicemgr.Observe(c.RunDir, c.StateDir)
	defer registry.Close()
	isSlurms := func(b api.Borrower) bool { return slices.Contains(b.Reservations, api.SlurmReservation) }
	polling, cancel := context.WithTimeout(ctx, hookPatience)
	defer cancel()
	if report, _ := registry.Snapshot(); !slices.ContainsFunc(report.Borrowers, isSlurms) {
		slurm.Refresh(polling, c.RunDir)
		return nil
	}
	site, err := node.OpenSlurm(c, slurm.Options{Registry: registry, Log: slog.New(slog.DiscardHandler)})
	if err != nil {
		return err
	}
	defer site.Close()
	go slurm.Refresh(polling, c.RunDir)

	inTheWay := func(b api.Borrower) bool { return isSlurms(b) && b.Leaving }
	if err = site.Poll(polling); err != nil {
		_, failed := registry.ReclaimAll(ctx, "slurm-"+strings.ToLower(rand.Text()[:10]), []string{api.SlurmReservation}, evictionPatience)
		inTheWay, err = isSlurms, errors.Join(err, failed)
	}
	if late, gone := awaitBorrowers(ctx, registry, inTheWay); !gone {
		return errors.New("the job starts although task " + late.Holder.Task + " has yet to go")
	}
	return err
}
