package e2e

import (
	"fmt"
	"strings"
	"testing"

	"github.com/hotbay/hotbay/api"
	"github.com/hotbay/hotbay/internal/jobs"
	"github.com/hotbay/hotbay/mesos"
	wire "github.com/hotbay/hotbay/mesos/scheduler"
)

func TestOffersFollowTheCards(t *testing.T)      { offersFollowTheCards(t, offersLab(t)) }
func TestMesosOffersFollowTheCards(t *testing.T) { offersFollowTheCards(t, realLab(t)) }

func offersFollowTheCards(t *testing.T, l *lab) {
	n := l.plainNode("only")
	n.configure(brisk)
	first, second := n.plug(1), n.plug(2)
	p, b := l.provide(n), l.buy()
	b.isOffered("card:{%s,%s}", first.ID, second.ID)

	totals := p.totals()
	got := b.launch(task("steady", l.gated("steady")), cards(second.ID))
	wantEqual(t, "the card of a task that names none", got.Labels.Get(api.DevicesLabel), second.ID)
	b.isOffered("card:{%s}", first.ID)
	b.launch(task("brief", "true"), cards(first.ID))
	b.sees("brief", mesos.TaskFinished)
	b.isOffered("card:{%s}", first.ID)
	wantEqual(t, "the totals that launches have caused", p.totals()-totals, 0)

	third := n.plug(3)
	b.isOffered("card:{%s,%s}", first.ID, third.ID)
	n.pull(first)
	b.isOffered("card:{%s}", third.ID)
	output(t, n.hotbay("cordon", third.ID), 0)
	b.isOffered("guard")
	output(t, n.hotbay("uncordon", third.ID), 0)
	b.isOffered("card:{%s}", third.ID)

	wantEqual(t, "the card of a task that goes round the offers",
		b.launch(task("outside", l.gated("outside"), api.Request{Class: "card"})).Labels.Get(api.DevicesLabel), third.ID)
	b.isOffered("guard")
	l.open("outside")
	b.isOffered("card:{%s}", third.ID)

	b.launch(task("greedy", "true", api.Request{Class: "card", Count: new(2)}), cards(third.ID))
	wantIn(t, b.sees("greedy", mesos.TaskError).Message, "they have 1 of class card, and the spec asks for 2")
	l.open("steady")
	b.sees("steady", mesos.TaskFinished)
	b.isOffered("card:{%s,%s}", second.ID, third.ID)
}

func TestWhatElseIsOffered(t *testing.T)      { whatElseIsOffered(t, offersLab(t)) }
func TestMesosWhatElseIsOffered(t *testing.T) { whatElseIsOffered(t, realLab(t)) }

func whatElseIsOffered(t *testing.T, l *lab) {
	n := l.addNode("only", map[string]float64{"*": 1})
	plugin := noGPUs + "  - exec: " + n.script("host", "echo 'cpus:8;mem:4096;seats:3'")
	n.configure("offers: {interval: 50ms, host: true, scalars: [card], roles: {card: lab}}\n" + plugin)
	n.plug(1)
	n.plug(2)
	flags, _ := output(t, n.hotbay("discover", "--agent-flags"), 0)
	wantEqual(t, "the agent's own share", flags, `--resources='[{"name":"cpus","type":"SCALAR","scalar":{"value":1}},{"name":"mem","type":"SCALAR","scalar":{"value":1024}}]'`+"\n")
	l.provide(n)
	b := l.buy()
	b.isOffered("card(lab):2;cpus:7;mem:2048;seats:3")

	got := b.launch(task("pair", l.gated("pair")), mesos.ScalarResource("card", 2), mesos.ScalarResource("seats", 1), mesos.ScalarResource("cpus", 5))
	wantEqual(t, "its cards", len(strings.Split(got.Labels.Get(api.DevicesLabel), ",")), 2)
	b.isOffered("cpus:2;mem:2048;seats:2")
	l.open("pair")
	b.sees("pair", mesos.TaskFinished)
	b.launch(task("outside", "true", api.Request{Class: "card"}))
	wantIn(t, b.sees("outside", mesos.TaskDropped).Message, "reserved for the role lab")

	stranger := l.schedule("stranger", "--role", "other")
	stranger.reaches(stranger.submit("--cpus 6", "true"), jobs.Finished)
	waiting := stranger.waits(stranger.submit("--device card", "true"), "reserved for the role lab")
	owner := l.schedule("owner", "--role", "lab")
	owner.reaches(owner.submit("--device card:2 --retries 0", "true"), jobs.Finished)
	n.configure("offers: {interval: 50ms, host: true}\n" + plugin)
	stranger.reaches(waiting, jobs.Finished)
}

// Only a real Mesos has an executor that claims nothing.
func TestMesosNoTaskTakesWhatIsAllocatedToAnother(t *testing.T) {
	l := realLab(t)
	n := l.plainNode("only")
	n.configure(brisk)
	card := n.plug(1)
	p, b := l.provide(n), l.buy()
	b.launch(mesos.TaskInfo{TaskID: mesos.ID{Value: "stock"}, Command: &mesos.CommandInfo{Value: l.gated("stock")}}, cards(card.ID))
	for i, step := range []func(){func() {}, p.stop, p.start} {
		step()
		id := fmt.Sprint("outside", i)
		b.launch(task(id, "true", api.Request{Class: "card"}))
		wantIn(t, b.sees(id, mesos.TaskDropped).Message, "Mesos has allocated it")
	}
	l.open("stock")
	n.shows(card.ID, "free")
}

func TestDynamicReservations(t *testing.T)      { dynamicReservations(t, offersLab(t)) }
func TestMesosDynamicReservations(t *testing.T) { dynamicReservations(t, realLab(t)) }

func dynamicReservations(t *testing.T, l *lab) {
	n := l.plainNode("only")
	n.configure(brisk)
	first, second := n.plug(1), n.plug(2)
	p, b := l.provide(n), l.buy()
	reserved := fmt.Sprintf("card(lab):{%s};card:{%s}", first.ID, second.ID)
	status := b.operate("mine", wire.OperationReserve, cards(first.ID))
	wantEqual(t, "its state", status.State, mesos.OperationFinished)
	b.isOffered("%s", reserved)
	n.shows(first.ID, "mesos", "reserved for the role lab")
	wantEqual(t, "the status that is repeated", string(b.hearsOf("mine", 2).UUID.Value), string(status.UUID.Value))

	p.killWithRelay()
	b.isOffered("")
	b.locked(func() { clear(b.operations) })
	p.start()
	b.isOffered("%s", reserved)
	wantEqual(t, "the status after a crash", string(b.hearsOf("mine", 1).UUID.Value), string(status.UUID.Value))
	b.acknowledge(status)
	eventually(t, "the operation is forgotten", func() bool { return !strings.Contains(p.state(), "operations") })

	n.pull(first)
	b.isOffered("card:{%s}", second.ID)
	p.stop()
	p.start()
	n.plugInto(5, 1)
	b.isOffered("%s", reserved)
	b.launch(task("job", "true"), cards(first.ID))
	b.sees("job", mesos.TaskFinished)

	refusal := b.operate("guard", wire.OperationReserve, mesos.ScalarResource(api.GuardResource, 1))
	wantEqual(t, "the state of one that is refused", refusal.State, mesos.OperationFailed)
	wantIn(t, refusal.Message, "cannot be reserved")
	b.acknowledge(refusal)
	eventually(t, "Mesos has undone it", func() bool {
		for _, r := range b.isOffered("%s", reserved).Resources {
			if r.Name == api.GuardResource && r.Reservations != nil {
				return false
			}
		}
		return true
	})
	wantEqual(t, "the state of UNRESERVE", b.operate("back", wire.OperationUnreserve, cards(first.ID)).State, mesos.OperationFinished)
	p.stop()
	p.start()
	b.isOffered("card:{%s,%s}", first.ID, second.ID)
	n.shows(first.ID, "free")
}

func TestSlurmShrinksTheOffers(t *testing.T) {
	needSlurm(t)
	slurmShrinksTheOffers(t, offersLab(t))
}

func TestMesosSlurmShrinksTheOffers(t *testing.T) {
	l := realLab(t)
	needSlurm(t)
	slurmShrinksTheOffers(t, l)
}

func slurmShrinksTheOffers(t *testing.T, l *lab) {
	n := l.addNode("only", map[string]float64{"*": 1})
	s := startSlurm(n.host, "node: node1", slurmSetup{})
	t.Cleanup(l.close)
	n.configure(fmt.Sprintf("slurm: {conf: %q, node: node1, partitions: [main], work_dir: %s, interval: 200ms, timeout: 1m}\n", s.conf(), s.shared) +
		"offers: {interval: 50ms, host: true, partitions: true}\n" + noGPUs + "  - exec: " + n.script("host", "echo 'cpus:8;mem:8192'"))
	l.provide(n)
	b := l.buy()
	const offer = "card:%d;cpus:%d;mem:%d;slurm.main.cpus:%d;slurm.main.gpu:%d;slurm.main.mem:%d"
	b.isOffered(offer, 5, 7, 6144, 8, 4, 8192)
	stranger := s.sbatch("-c3 --mem=1024 --gres=gpu:2", forever)
	b.isOffered(offer, 3, 4, 5120, 5, 2, 7168)

	service := l.schedule("lab")
	job := service.reaches(service.submit("--cpus 4 --mem 1GiB --device card:3 --retries 0", l.gated("here")), jobs.Running)
	b.isOffered("mem:4096;slurm.main.cpus:1;slurm.main.mem:6144")
	l.open("here")
	service.reaches(job, jobs.Finished)
	s.cancel(stranger)
	b.isOffered(offer, 5, 7, 6144, 8, 4, 8192)

	job = service.reaches(service.submit("--partition main --cpus 2 --mem 1GiB --gres gpu:1 --retries 0", l.gated("there")), jobs.Running)
	b.until("the job is counted once", func() bool {
		return strings.Contains(providedIn(b.offer), "slurm.main.cpus:6;slurm.main.gpu:3;slurm.main.mem:7168")
	})
	l.open("there")
	service.reaches(job, jobs.Finished)
}
