package reservationstore

import (
	"encoding/binary"
	"errors"
	"fmt"
	"io/fs"
	"math"
	"os"
	"slices"

	"golang.org/x/sys/unix"
)

const aclName = "system.posix_acl_access"

// The kinds of entry in a POSIX ACL, in the order that the kernel wants.
const (
	aclOwner uint16 = 1 << iota
	aclUser
	aclOwningGroup
	aclGroup
	aclMask
	aclOthers
)

// Admit lets just those users and groups write the folder, besides its owner. So
// it is the kernel that keeps everyone else out, whatever program they use.
func (f Folder) Admit(uids, gids []int) error {
	if len(uids)+len(gids) == 0 {
		err := unix.Removexattr(string(f), aclName)
		if err == nil {
			return os.Chmod(string(f), 0o755) // the group has been left with the mask's rights
		} else if errors.Is(err, fs.ErrNotExist) || errors.Is(err, unix.ENODATA) || errors.Is(err, unix.ENOTSUP) {
			return nil
		}
		return fmt.Errorf("remove the ACL of %s: %w", f, err)
	}
	const aclVersion, write, read = 2, 0o7, 0o5
	acl := binary.LittleEndian.AppendUint32(nil, aclVersion)
	add := func(kind, rights uint16, ids ...int) {
		for _, id := range slices.Compact(slices.Sorted(slices.Values(ids))) {
			acl = binary.LittleEndian.AppendUint16(binary.LittleEndian.AppendUint16(acl, kind), rights)
			acl = binary.LittleEndian.AppendUint32(acl, uint32(id))
		}
	}
	const nobody = math.MaxInt32 // these entries have no use for an id
	add(aclOwner, write, nobody)
	add(aclUser, write, uids...)
	add(aclOwningGroup, read, nobody)
	add(aclGroup, write, gids...)
	add(aclMask, write, nobody)
	add(aclOthers, read, nobody)
	if err := os.MkdirAll(string(f), 0o755); err != nil {
		return err
	} else if err := unix.Setxattr(string(f), aclName, acl, 0); err != nil {
		return fmt.Errorf("set the ACL of %s, which the node's owners need: %w", f, err)
	}
	return nil
}
