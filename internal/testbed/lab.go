package testbed

import (
	"crypto/rand"
	"errors"
	"fmt"
	"math"
	"os"
	"path/filepath"

	"github.com/hotbay/hotbay/internal/engine/master"
)

// Lab is a fake master whose agents have stand-in cards. Agent N is "nodeN", has
// the attribute rack=rN, and finds its cards in Dir/nodeN/cards.
type Lab struct {
	Master *master.Master
	// The master runs any command that it is sent, so it wants a secret.
	Principal, Secret string
	Dir               string
	racks             []Rack
}

// StartLab works in a temporary folder, which Close removes.
func StartLab(agents, cardsEach int) (lab *Lab, err error) {
	if agents < 1 || agents*cardsEach > math.MaxUint8 {
		return nil, fmt.Errorf("there must be an agent, and at most %d cards in all", math.MaxUint8)
	}
	lab = &Lab{Principal: "dev", Secret: rand.Text()}
	if lab.Master, err = master.Start(master.Options{Secrets: map[string]string{lab.Principal: lab.Secret}}); err != nil {
		return nil, err
	}
	lab.Dir, err = os.MkdirTemp("", "hotbay-dev-")
	for i := 0; i < agents && err == nil; i++ {
		err = lab.addAgent(i+1, i*cardsEach+1, cardsEach)
	}
	if err != nil {
		return nil, errors.Join(err, lab.Close())
	}
	return lab, nil
}

func (l *Lab) addAgent(number, firstCard, cards int) error {
	name := fmt.Sprint("node", number)
	dir := filepath.Join(l.Dir, name)
	rack := NewStandInRack(filepath.Join(dir, "cards"))
	l.racks = append(l.racks, rack)
	if err := os.MkdirAll(filepath.Join(dir, "cards"), 0o755); err != nil {
		return err
	}
	for serial := firstCard; serial < firstCard+cards; serial++ {
		if _, err := rack.Plug(serial, byte(serial)); err != nil {
			return err
		}
	}
	config, err := WriteConfig(dir, rack, false)
	if err != nil {
		return err
	}
	_, err = l.Master.AddAgent(master.Agent{
		Hostname: name, WorkDir: filepath.Join(dir, "agent"), Env: []string{"HOTBAY_CONFIG=" + config},
		Attributes: map[string]string{"rack": fmt.Sprint("r", number)},
	})
	return err
}

// Close ends the jobs and the executors, and removes all that the lab has made.
func (l *Lab) Close() error {
	err := l.Master.Close()
	for _, rack := range l.racks {
		err = errors.Join(err, rack.Close())
	}
	return errors.Join(err, os.RemoveAll(l.Dir))
}
