package taskinfo

import (
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"slices"
)

// imagePaths are where a ContainerInfo of each type has the image's name.
var imagePaths = map[string]string{"DOCKER": "docker.image", "MESOS": "mesos.image.docker.name"}

// harmless are the values with which a ContainerInfo's fields ask for what a
// task gets anyway.
var harmless = map[string]any{
	"docker.network": "HOST", "docker.privileged": false, "docker.force_pull_image": false,
	"mesos.image.type": "DOCKER", "mesos.image.cached": true,
}

// readContainer returns the image that a ContainerInfo names, if any, and
// refuses whatever else it asks for.
func readContainer(container map[string]json.RawMessage) (image string, _ error) {
	if len(container) == 0 {
		return "", nil
	}
	fields := map[string]any{}
	for name, text := range container {
		var value any
		if err := json.Unmarshal(text, &value); err != nil {
			return "", fmt.Errorf("TaskInfo.container.%.40s: %w", name, err)
		}
		flatten(fields, name, value)
	}
	kind, _ := fields["type"].(string)
	imagePath, known := imagePaths[kind]
	if !known {
		return "", errors.New("TaskInfo.container.type is neither DOCKER nor MESOS")
	}
	for _, path := range slices.Sorted(maps.Keys(fields)) {
		if want, listed := harmless[path]; path != "type" && path != imagePath && (!listed || fields[path] != want) {
			return "", fmt.Errorf("TaskInfo.container.%.80s is not supported: a task can have an image, on the host's network, and nothing else", path)
		}
	}
	// A bare {"type":"MESOS"} asks for nothing.
	if image, _ = fields[imagePath].(string); image == "" && (kind != "MESOS" || len(fields) > 1) {
		return "", fmt.Errorf("TaskInfo.container.%s is missing", imagePath)
	}
	return image, nil
}

// flatten notes each value in an object under its path, but for empty lists.
func flatten(fields map[string]any, path string, value any) {
	if object, is := value.(map[string]any); is && len(object) > 0 {
		for name, inner := range object {
			flatten(fields, path+"."+name, inner)
		}
	} else if list, is := value.([]any); !is || len(list) > 0 {
		fields[path] = value
	}
}
