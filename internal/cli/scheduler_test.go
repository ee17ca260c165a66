package cli

import "testing"

func TestSchedulersRoles(t *testing.T) {
	for name, refused := range map[string]bool{"*": false, "lab": false, "lab/optics": false, "": true, "-lab": true, "lab ops": true, "lab/": true, "lab/*": true} {
		if notRole(name) != refused {
			t.Errorf("%q: refused is %t", name, !refused)
		}
	}
}
