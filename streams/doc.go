// Package streams lets a framework's users work in their tasks: follow the output,
// feed the input, move files, and run commands inside.
//
// The framework serves a [Hub], and tells each executor its [Hub.Endpoint], in a task's
// [api.Streams] or by [api.MessageConnect]. The executor then dials the hub, so it
// listens on no port itself.
//
// [Hub.Open] returns a stream to one task. Pass it to the function for its kind, in the
// framework or in a client at the other end of any connection:
//
//	api.StreamOutput  Follow
//	api.StreamInput   Input.Send
//	api.StreamSSH     SSH, or a stock ssh through a ProxyCommand
//	api.StreamGet     Get
//	api.StreamPut     Put
//	api.StreamPower   Power
//
// An executor does whatever its hub asks. It is the framework that decides who may
// reach which task.
package streams
