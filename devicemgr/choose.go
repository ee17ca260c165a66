package devicemgr

import (
	"slices"

	"github.com/hotbay/hotbay/api"
)

// Choose returns, for each request of the wants, the devices that Claim would give it now.
func (r *Registry) Choose(wants ...Want) ([][]api.Device, error) {
	if _, err := r.feedsFor(slices.Concat(requestsOf(wants)...)); err != nil {
		return nil, err
	}
	r.mu.Lock()
	defer r.mu.Unlock()
	s := r.survey()
	picks, err := s.choose(wants)
	chosen := make([][]api.Device, len(picks))
	for i, ids := range picks {
		for _, id := range ids {
			chosen[i] = append(chosen[i], s.describe(id))
		}
	}
	return chosen, err
}

func requestsOf(wants []Want) (tasks [][]api.Request) {
	for _, want := range wants {
		tasks = append(tasks, want.Requests)
	}
	return tasks
}

func (s *survey) choose(wants []Want) ([][]string, error) {
	for _, want := range wants {
		if want.Granted != nil {
			s.slurm.verdict = want.Granted
		}
	}
	if err := s.admit(wants); err != nil {
		return nil, err
	}
	devices := s.report().Devices
	for i, d := range devices {
		if d.State == api.Mesos && slices.ContainsFunc(wants, func(w Want) bool { return slices.Contains(w.Offered, d.Class) }) {
			devices[i].State = api.Free
		}
	}
	return s.chooseAmong(devices, wants)
}

// match is [api.Match], except that it never picks two ids for one card.
func (s *survey) match(devices []api.Device, wants []Want) ([][]string, error) {
	devices, tasks := slices.Clone(devices), requestsOf(wants)
	for {
		picks, err := api.Match(devices, tasks...)
		if err != nil {
			return nil, err
		}
		// Of two aliases, one that was asked for by name has to stay.
		var named, counted []string
		for i, request := range slices.Concat(tasks...) {
			if len(request.IDs) > 0 {
				named = append(named, picks[i]...)
			} else {
				counted = append(counted, picks[i]...)
			}
		}
		first, alias := s.findAlias(append(named, counted...))
		if alias == "" {
			return picks, nil
		}
		d := &devices[slices.IndexFunc(devices, func(d api.Device) bool { return d.ID == alias })]
		d.State, d.Reason = "an alias", "the same card as "+first
	}
}

func (s *survey) findAlias(ids []string) (first, alias string) {
	owners := map[string]string{}
	for _, id := range ids {
		for _, key := range s.cards[id][0].keys() {
			if owner, taken := owners[key]; taken && owner != id {
				return owner, id
			}
			owners[key] = id
		}
	}
	return "", ""
}
