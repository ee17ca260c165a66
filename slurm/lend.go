package slurm

import "context"

// Lends reports whether best-effort tasks run here with no placeholder. s may be nil.
func (s *Site) Lends() bool { return s != nil && s.opts.Lend }

// Borrow calls claim between two polls. The first tells the registry what Slurm is
// not using. The second tells it of any job whose Prolog came too early to see the claim.
// It fails with [ErrRefused] unless the site lends.
func (s *Site) Borrow(ctx context.Context, claim func() error) error {
	if !s.Lends() {
		return refused("this host does not lend")
	}
	now, err := s.refresh(ctx)
	if err != nil {
		return err
	} else if why := now.Load.Node.Loan.Closed; why != "" {
		return busy("%s", why)
	} else if err := claim(); err != nil {
		return err
	}
	_ = s.Poll(ctx) // the claim stands, and the next poll will do
	return nil
}
