package e2e

import (
	"fmt"
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"testing"

	"github.com/hotbay/hotbay/api"
	"github.com/hotbay/hotbay/internal/config"
	"github.com/hotbay/hotbay/mesos"
	wire "github.com/hotbay/hotbay/mesos/scheduler"
)

// People write the config and the policy, from the release's manual and its package.
func TestTheReleasesConfigsAndPoliciesStillOpen(t *testing.T) {
	t.Parallel()
	needRelease(t)
	pages, err := filepath.Glob(releaseSource() + "/docs/*.md")
	must(t, err)
	inFolders, err := filepath.Glob(releaseSource() + "/docs/*/*.md")
	must(t, err)
	pages = append(pages, inFolders...)
	texts := []string{readFile(releaseSource() + "/packaging/config.yaml")}
	for _, page := range pages {
		for _, block := range regexp.MustCompile("(?ms)^ *```yaml\n(.*?)^ *```").FindAllStringSubmatch(readFile(page), -1) {
			texts = append(texts, block[1])
		}
	}
	var configs, policies int
	for _, text := range texts {
		if regexp.MustCompile(`(?m)^(admins|projects|users):`).MatchString(text) {
			_, err = config.ParsePolicy("policy", []byte(text))
			policies++
		} else {
			_, err = config.Parse("config", []byte(text))
			configs++
		}
		if err != nil {
			t.Errorf("%v, in:\n%s", err, text)
		}
	}
	if configs < 2 || policies < 1 {
		t.Errorf("it has found %d configs and %d policies", configs, policies)
	}
}

// seeAlike compares what the release and today's hotbay make of a host.
func (h *host) seeAlike(args string, mentions ...string) {
	h.t.Helper()
	released := needRelease(h.t).on(h, args)
	wantIn(h.t, released, mentions...)
	wantWhole(h.t, released, today().on(h, args), "epoch", "generation")
}

func TestTheReleaseAndTodayShareALedger(t *testing.T) {
	bothWays(t, func(t *testing.T, first, second programs) {
		inEach(t, allModes, func(t *testing.T, h *host) {
			held, cordoned := h.plug(1), h.plug(2)
			first.on(h, "cordon "+cordoned.ID+" --reason bent")
			victim := first.start(h, "victim")
			victim.run(task("job", clingy, the(held)))
			victim.prints("job", "\n")

			heir := second.start(h, "heir")
			wantEqual(t, "the holder", heir.sees(held.ID, api.Claimed).Holders[0].Task, "job")
			wantEqual(t, "the cordon's reason", heir.sees(cordoned.ID, api.Cordoned).Reason, "bent")
			heir.launch(task("rival", "true", anyCard))
			heir.ends("rival", mesos.TaskDropped, api.CauseDeviceUnavailable)
			h.seeAlike("devices --json", `"claimed"`, `"bent"`)

			// The heir finds the orphan only through the victim's record of its cgroups.
			must(t, victim.Process().Kill())
			heir.sees(held.ID, api.Free)
			wantEqual(t, "the orphan is running", isRunning(victim.stdout("job")), false)
			second.on(h, "uncordon "+cordoned.ID)
			heir.sees(cordoned.ID, api.Free)
			heir.finish(task("next", "true", api.Request{Class: "card", Count: new(2)}))

			heir.Drain()
			heir.exitsCleanly()
			h.seeAlike("devices --json --history "+held.ID, `"job"`, `"next"`)
		})
	})
}

func TestTheReleaseAndTodayTellTwinsApartAlike(t *testing.T) {
	bothWays(t, func(t *testing.T, first, second programs) {
		h := bestConfined(t)
		keeper := h.plugInto(5, 9)
		a := first.start(h, "first")
		a.run(task("job", forever, the(keeper)))
		twin := h.plugInto(1, 9)
		twin.ID += "-" + twin.Port
		a.sees(twin.ID, api.Free)
		first.on(h, "cordon "+twin.ID)
		a.Drain()
		a.exitsCleanly()

		// Nothing but the record now says which twin has the plain id.
		a = second.start(h, "second")
		wantEqual(t, "the node of the plain id", a.sees(keeper.ID, api.Free).Nodes[0], keeper.Node)
		wantEqual(t, "the twin's node", a.sees(twin.ID, api.Cordoned).Nodes[0], twin.Node)
	})
}

func TestTheReleaseAndTodayShareReservationsAndReclaims(t *testing.T) {
	bothWays(t, func(t *testing.T, first, second programs) {
		h := inBest(t)
		card := h.plug(1)
		first.on(h, "reserve --id mine --device "+card.ID+" --project optics --role lab --user ann --lend --max-wait 1s --for 2h")
		guests := second.start(h, "guests")
		guests.run(guest("guest", stubborn, anyCard))
		guests.prints("guest", "ready mine 1\n")
		h.seeAlike("reserve list --json", `"optics"`, `"lent"`, `"guest"`)

		first.on(h, "reclaim mine --device card --hold 1h")
		guests.isPreempted("guest", "mine")
		guests.seesPhase(api.Kept)
		guests.launch(guest("late", "true", anyCard))
		guests.ends("late", mesos.TaskDropped, api.CauseReserved)
		h.seeAlike("reserve list --json", `"kept"`, `"ready"`)
		second.on(h, "reserve cancel mine")
		guests.sees(card.ID, api.Free)
	})
}

func TestTodaysProviderTakesOverFromTheReleases(t *testing.T) {
	l := offersLab(t)
	release := needRelease(t)
	n := l.plainNode("only")
	n.configure(brisk)
	reserved, used, free := n.plug(1), n.plug(2), n.plug(3)
	l.release = string(release)
	p, b := l.provide(n), l.buy()
	status := b.operate("mine", wire.OperationReserve, cards(reserved.ID))
	b.launch(task("steady", l.gated("steady")), cards(used.ID))
	offered := fmt.Sprintf("card(lab):{%s};card:{%s}", reserved.ID, free.ID)
	b.isOffered("%s", offered)
	p.stop()
	b.isOffered("")
	stored := p.state()
	n.seeAlike("devices --json", "reserved for the role lab")

	b.locked(func() { clear(b.operations) })
	l.release = ""
	p.start()
	b.isOffered("%s", offered)
	wantEqual(t, "the status that it repeats", string(b.hearsOf("mine", 1).UUID.Value), string(status.UUID.Value))
	wantWhole(t, stored, p.state())
	l.open("steady")
	b.sees("steady", mesos.TaskFinished)
}

func TestTheReleaseAndTodayClearUpEachOthersJobsInSlurm(t *testing.T) {
	bothWays(t, func(t *testing.T, first, second programs) {
		s := besideSlurm(t, "node: node1, partitions: [main], work_dir: SHARED", slurmSetup{})
		victim := first.start(s.host, "victim")
		victim.run(task("job", forever, s.slurms(1)))
		// Under another name, only the record in the state folder says whose this job is.
		victim.run(batchTask("batch", "scontrol update job=$SLURM_JOB_ID name=renamed && echo done; "+forever, api.SlurmJob{}))
		victim.prints("batch", "done")

		heir := second.start(s.host, "heir")
		heir.seesSlurm("it has the polls of the first", func(l api.SlurmLoad) bool { return l.Node.State == "mixed" })
		heir.run(task("bystander", forever, s.slurms(1)))
		must(t, victim.Process().Kill())
		victim.exits()
		second.on(s.host, "slurm sweep")
		s.await("only the bystander's placeholder is left", heir.label("bystander", api.SlurmJobLabel), "squeue", "-h", "-t", "PD,R", "-o", "%i")
		heir.kill("bystander")
		s.hasNoneOfOurs()
	})
}

func TestTheReleaseAndTodayRemoveEachOthersContainers(t *testing.T) {
	bothWays(t, func(t *testing.T, first, second programs) {
		h := bestConfined(t)
		p, card := h.images("podman", "overlay", ""), h.plug(1)
		victim, heir := first.start(h, "victim"), second.start(h, "heir")
		victim.run(imageTask("job", clingy, the(card)))
		heir.sees(card.ID, api.Claimed)

		// With the runtime down, the reap leaves the container and its record.
		p.before("exit 125")
		must(t, victim.Process().Kill())
		heir.sees(card.ID, api.Free)
		must(t, os.Remove(p.dir+"/before"))
		wantIn(t, p.containers(), "hotbay-")
		wantEqual(t, "the next task's output", strings.TrimSpace(heir.finish(imageTask("next", "cat /mark"))), "from the image")
		eventually(t, "no container is left", func() bool { return p.containers() == "" && !exists(h.path("state/containers/podman/*")) })
	})
}
