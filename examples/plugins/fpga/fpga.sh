#!/bin/sh
# An exec plug-in that needs only a shell. It adds each DIR/fpga* node as a
# device, and logs where a real one would flash and wipe the card.
#
#   plugins:
#     - {exec: /etc/hotbay/fpga.sh, args: [/dev], classes: [fpga]}
set -eu
dir=/dev step=discover log=${FPGA_LOG:-/var/log/hotbay-fpga.log}
for arg; do
	case $arg in
	prepare | release) step=$arg ;;
	*) dir=$arg ;;
	esac
done
input=$(cat)

case $step in
prepare)
	# The input has the device and its holder. The output is added to the task's.
	echo "flash $input" >>"$log"
	echo '{"version":1,"env":{"FPGA_IMAGE":"default"}}'
	;;
release)
	# If this fails, the card is unhealthy until a later try succeeds.
	echo "wipe $input" >>"$log"
	;;
discover)
	ours=
	for node in "$dir"/fpga*; do
		[ -c "$node" ] || continue
		ours="$ours${ours:+,}"$(printf '{"id":"%s","class":"fpga","nodes":["%s"],"prepare":true,"release":true}' "${node##*/}" "$node")
	done
	# The input has no spaces between its parts, so ours can go at the head of
	# the list. For anything more, use jq.
	before=${input%%'"devices":['*} rest=${input#*'"devices":['}
	case $rest in ']'*) ;; *) ours="$ours${ours:+,}" ;; esac
	printf '%s"devices":[%s%s\n' "$before" "$ours" "$rest"
	;;
esac
