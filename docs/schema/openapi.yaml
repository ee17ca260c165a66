openapi: 3.1.0
info:
  title: Hotbay's scheduler
  version: "1"
  description: >-
    On the scheduler's socket the caller is the uid that the kernel gives, and on TCP the user of a token.
    A request with an unknown field is refused. Ignore the fields of an answer that you do not know.
    docs/reference/api.md says what each field means.
servers:
  - {url: "http://hotbay", description: "on the socket, as with curl --unix-socket"}
  - {url: "https://{address}", description: "on --listen", variables: {address: {default: "localhost:7443"}}}
security: [{}, {token: []}]

paths:
  /v1/jobs:
    post:
      operationId: submitJob
      summary: Queue a job, an array, a service or a lease
      requestBody: {required: true, content: {application/json: {schema: {$ref: "#/components/schemas/jobs.RequestInput"}}}}
      responses:
        "201": {$ref: "#/components/responses/Job"}
        default: {$ref: "#/components/responses/Refusal"}
    get:
      operationId: listJobs
      summary: List jobs by id, all at once or a page at a time
      parameters:
        - {$ref: "#/components/parameters/user"}
        - {$ref: "#/components/parameters/project"}
        - {name: name, in: query, description: "the whole name, or its start and a *", schema: {type: string}}
        - {name: state, in: query, description: "one, or several with commas", schema: {type: string}}
        - {name: array, in: query, description: "only the points of the array with this id", schema: {type: integer, minimum: 0}}
        - {name: fold, in: query, description: "leaves out the points of arrays", schema: {type: boolean}}
        - {name: ended, in: query, description: "only that many of the latest to have ended", schema: {type: integer, minimum: 0}}
        - {name: newest, in: query, description: "the highest id first", schema: {type: boolean}}
        - {name: limit, in: query, description: "makes it a page of at most that many, and at most 1,000", schema: {type: integer, minimum: 0}}
        - {name: from, in: query, description: "the id to start at, such as a page's next", schema: {type: integer, minimum: 0}}
      responses:
        "200": {description: The jobs, content: {application/json: {schema: {$ref: "#/components/schemas/jobs.List"}}}}
        default: {$ref: "#/components/responses/Refusal"}
  /v1/jobs/kill:
    post:
      operationId: killJobs
      summary: Kill every job that a filter chooses
      requestBody: {required: true, content: {application/json: {schema: {$ref: "#/components/schemas/jobs.FilterInput"}}}}
      responses:
        "200": {description: How many, content: {application/json: {schema: {$ref: "#/components/schemas/jobs.Killings"}}}}
        default: {$ref: "#/components/responses/Refusal"}
  /v1/jobs/{id}:
    parameters: [{$ref: "#/components/parameters/id"}]
    get:
      operationId: getJob
      summary: Get a job, or wait for it to change
      parameters:
        - {name: after, in: query, description: "waits until the revision is another", schema: {type: integer, minimum: 0}}
        - {name: wait, in: query, description: "for at most this long, and at most 30s", schema: {type: string}}
      responses:
        "200": {$ref: "#/components/responses/Job"}
        default: {$ref: "#/components/responses/Refusal"}
  /v1/jobs/{id}/kill:
    parameters: [{$ref: "#/components/parameters/id"}]
    post:
      operationId: killJob
      summary: Store the wish to kill a job
      requestBody: {content: {application/json: {schema: {$ref: "#/components/schemas/jobs.KillRequestInput"}}}}
      responses:
        "200": {$ref: "#/components/responses/Job"}
        default: {$ref: "#/components/responses/Refusal"}
  /v1/jobs/{id}/extend:
    parameters: [{$ref: "#/components/parameters/id"}]
    post:
      operationId: extendLease
      summary: Make a lease longer
      requestBody: {required: true, content: {application/json: {schema: {$ref: "#/components/schemas/jobs.ExtensionInput"}}}}
      responses:
        "200": {$ref: "#/components/responses/Job"}
        default: {$ref: "#/components/responses/Refusal"}
  /v1/jobs/{id}/heartbeat:
    parameters: [{$ref: "#/components/parameters/id"}]
    post:
      operationId: sendHeartbeat
      summary: Start a job's client_timeout anew
      responses:
        "204": {$ref: "#/components/responses/Done"}
        default: {$ref: "#/components/responses/Refusal"}
  /v1/jobs/{id}/output:
    parameters: [{$ref: "#/components/parameters/id"}]
    get:
      operationId: readOutput
      summary: Read a part of what a job has written
      parameters:
        - {$ref: "#/components/parameters/attempt"}
        - {name: stream, in: query, schema: {type: string, enum: [stdout, stderr], default: stdout}}
        - {name: offset, in: query, schema: {type: integer, minimum: 0}}
      responses:
        "200": {description: "Up to 64 KiB, and nothing at the end so far", content: {application/octet-stream: {}}}
        default: {$ref: "#/components/responses/Refusal"}
  /v1/jobs/{id}/streams/{kind}:
    parameters: [{$ref: "#/components/parameters/id"}]
    post:
      operationId: openStream
      summary: Turn the connection into a stream to a job
      parameters:
        - {name: kind, in: path, required: true, description: "as in docs/reference/frameworks.md, such as output or ssh", schema: {type: string}}
        - {$ref: "#/components/parameters/attempt"}
        - {name: Upgrade, in: header, required: true, schema: {type: string, const: hotbay-stream}}
      responses:
        "101": {description: The stream follows}
        default: {$ref: "#/components/responses/Refusal"}

  /v1/files:
    post:
      operationId: announceFiles
      summary: Send the manifest of an upload
      requestBody: {required: true, description: "One line of JSON for each file, folder and link", content: {application/jsonl: {}}}
      responses:
        "200": {description: The content that is missing, content: {application/json: {schema: {$ref: "#/components/schemas/jobs.Upload"}}}}
        default: {$ref: "#/components/responses/Refusal"}
  /v1/files/content:
    post:
      operationId: sendContent
      summary: Send the content that an upload lacks
      requestBody: {required: true, description: "Each file is named by its SHA-256", content: {application/x-tar: {}}}
      responses:
        "204": {$ref: "#/components/responses/Done"}
        default: {$ref: "#/components/responses/Refusal"}

  /v1/usage:
    get:
      operationId: getUsage
      summary: Add up the device-hours and CPU-hours that jobs have held
      parameters:
        - {name: from, in: query, description: "the first day, in UTC; by default 30 days in all", schema: {type: string, format: date}}
        - {name: to, in: query, description: "the last day; by default today", schema: {type: string, format: date}}
        - {name: by, in: query, description: "with commas, any of user, project, class, and day or month", schema: {type: string, default: "user,project,class"}}
        - {$ref: "#/components/parameters/user"}
        - {$ref: "#/components/parameters/project"}
        - {name: class, in: query, description: "only that class", schema: {type: string}}
      responses:
        "200": {description: The sums, content: {application/json: {schema: {$ref: "#/components/schemas/jobs.Usage"}}}}
        default: {$ref: "#/components/responses/Refusal"}
  /v1/top:
    get:
      operationId: measureJobs
      summary: Measure what the running jobs use
      parameters:
        - {name: job, in: query, description: "only the job with this id", schema: {type: integer, minimum: 0}}
        - {$ref: "#/components/parameters/user"}
        - {name: agent, in: query, description: "only the agent with this id or hostname", schema: {type: string}}
      responses:
        "200": {description: The running jobs, content: {application/json: {schema: {$ref: "#/components/schemas/jobs.Top"}}}}
        default: {$ref: "#/components/responses/Refusal"}

  /v1/agents:
    get:
      operationId: listAgents
      summary: List the agents and their devices
      responses:
        "200": {description: The cluster, content: {application/json: {schema: {$ref: "#/components/schemas/jobs.Cluster"}}}}
        default: {$ref: "#/components/responses/Refusal"}
  /v1/nodes:
    get:
      operationId: listNodes
      summary: List the agents, with what is free on each
      responses:
        "200": {description: The nodes, content: {application/json: {schema: {$ref: "#/components/schemas/jobs.Nodes"}}}}
        default: {$ref: "#/components/responses/Refusal"}
  /v1/agents/{agent}/drain:
    parameters: [{$ref: "#/components/parameters/agent"}]
    post:
      operationId: drainNode
      summary: Place no more jobs on a node
      requestBody: {content: {application/json: {schema: {$ref: "#/components/schemas/jobs.DrainRequestInput"}}}}
      responses:
        "200": {description: The node, content: {application/json: {schema: {$ref: "#/components/schemas/jobs.Node"}}}}
        default: {$ref: "#/components/responses/Refusal"}
  /v1/agents/{agent}/undrain:
    parameters: [{$ref: "#/components/parameters/agent"}]
    post:
      operationId: undrainNode
      summary: Place jobs on a node again
      responses:
        "204": {$ref: "#/components/responses/Done"}
        default: {$ref: "#/components/responses/Refusal"}
  /v1/agents/{agent}/figures:
    parameters: [{$ref: "#/components/parameters/agent"}]
    get:
      operationId: measureDevices
      summary: Get the figures of an agent's devices
      responses:
        "200": {description: The figures by device, content: {application/json: {schema: {$ref: "#/components/schemas/jobs.HostFigures"}}}}
        default: {$ref: "#/components/responses/Refusal"}
  /v1/agents/{agent}/devices/{device}/cordon:
    parameters: [{$ref: "#/components/parameters/agent"}, {$ref: "#/components/parameters/device"}]
    post:
      operationId: cordonDevice
      summary: Take a device out of service
      requestBody: {content: {application/json: {schema: {$ref: "#/components/schemas/hostapi.CordonInput"}}}}
      responses:
        "200": {description: The device and its holders, content: {application/json: {schema: {$ref: "#/components/schemas/hostapi.Cordoned"}}}}
        default: {$ref: "#/components/responses/Refusal"}
  /v1/agents/{agent}/devices/{device}/uncordon:
    parameters: [{$ref: "#/components/parameters/agent"}, {$ref: "#/components/parameters/device"}]
    post:
      operationId: uncordonDevice
      summary: Put a device back in service
      responses:
        "204": {$ref: "#/components/responses/Done"}
        default: {$ref: "#/components/responses/Refusal"}
  /v1/agents/{agent}/devices/{device}/history:
    parameters: [{$ref: "#/components/parameters/agent"}, {$ref: "#/components/parameters/device"}]
    get:
      operationId: getDeviceHistory
      summary: Get the past of a device
      responses:
        "200": {description: "Its events, the oldest first", content: {application/json: {schema: {$ref: "#/components/schemas/hostapi.History"}}}}
        default: {$ref: "#/components/responses/Refusal"}
  /v1/agents/{agent}/reservations:
    parameters: [{$ref: "#/components/parameters/agent"}]
    get:
      operationId: listReservations
      summary: List an agent's reservations, borrowers and reclaims
      responses:
        "200": {description: As the host has them now, content: {application/json: {schema: {$ref: "#/components/schemas/hostapi.Reservations"}}}}
        default: {$ref: "#/components/responses/Refusal"}
    post:
      operationId: reserve
      summary: Make a reservation
      requestBody: {required: true, content: {application/json: {schema: {$ref: "#/components/schemas/hostapi.ReserveInput"}}}}
      responses:
        "201": {description: The reservation, content: {application/json: {schema: {$ref: "#/components/schemas/hostapi.Reserved"}}}}
        default: {$ref: "#/components/responses/Refusal"}
  /v1/agents/{agent}/reservations/{reservation}/cancel:
    parameters:
      - {$ref: "#/components/parameters/agent"}
      - {name: reservation, in: path, required: true, description: "its id", schema: {type: string}}
    post:
      operationId: cancelReservation
      summary: Cancel a reservation
      responses:
        "204": {$ref: "#/components/responses/Done"}
        default: {$ref: "#/components/responses/Refusal"}
  /v1/agents/{agent}/reclaims:
    parameters: [{$ref: "#/components/parameters/agent"}]
    post:
      operationId: reclaim
      summary: Take back what is lent
      requestBody: {content: {application/json: {schema: {$ref: "#/components/schemas/hostapi.ReclaimInput"}}}}
      responses:
        "202": {description: The borrowers that must go, content: {application/json: {schema: {$ref: "#/components/schemas/hostapi.Reclaiming"}}}}
        default: {$ref: "#/components/responses/Refusal"}
  /v1/power:
    post:
      operationId: switchPower
      summary: Switch a device on or off
      requestBody: {required: true, content: {application/json: {schema: {$ref: "#/components/schemas/jobs.PowerRequestInput"}}}}
      responses:
        "204": {$ref: "#/components/responses/Done"}
        default: {$ref: "#/components/responses/Refusal"}

  /v1/web/links:
    post:
      operationId: makeWebLink
      summary: Make a link that logs one browser in to the web page as the caller
      responses:
        "201": {description: The link, content: {application/json: {schema: {$ref: "#/components/schemas/jobs.WebLink"}}}}
        default: {$ref: "#/components/responses/Refusal"}
  /v1/web/logout:
    post:
      operationId: logOutOfWeb
      summary: Log the caller out of every browser
      responses:
        "204": {$ref: "#/components/responses/Done"}
        default: {$ref: "#/components/responses/Refusal"}

  /v1/tokens:
    description: Only for root or the scheduler's own user, on the socket.
    post:
      operationId: issueToken
      summary: Make a token, in place of the user's with that name
      requestBody: {required: true, content: {application/json: {schema: {$ref: "#/components/schemas/jobs.TokenInput"}}}}
      responses:
        "201": {description: "The token, which is shown only once", content: {application/json: {schema: {$ref: "#/components/schemas/jobs.Token"}}}}
        default: {$ref: "#/components/responses/Refusal"}
    get:
      operationId: listTokens
      summary: List the tokens, without their secrets
      responses:
        "200": {description: The tokens, content: {application/json: {schema: {$ref: "#/components/schemas/jobs.Tokens"}}}}
        default: {$ref: "#/components/responses/Refusal"}
  /v1/tokens/revoke:
    description: Only for root or the scheduler's own user, on the socket.
    post:
      operationId: revokeToken
      summary: Revoke a token
      requestBody: {required: true, content: {application/json: {schema: {$ref: "#/components/schemas/jobs.TokenInput"}}}}
      responses:
        "204": {$ref: "#/components/responses/Done"}
        default: {$ref: "#/components/responses/Refusal"}
  /v1/backup:
    description: Only for root or the scheduler's own user, on the socket.
    get:
      operationId: backUp
      summary: Get a checked copy of queue.db
      responses:
        "200": {description: The file, content: {application/octet-stream: {}}}
        default: {$ref: "#/components/responses/Refusal"}

components:
  securitySchemes:
    token: {type: http, scheme: bearer}
  parameters:
    id: {name: id, in: path, required: true, description: "the job's", schema: {type: integer, minimum: 1}}
    agent: {name: agent, in: path, required: true, description: "its id, or a hostname that only it has", schema: {type: string}}
    device: {name: device, in: path, required: true, description: "its id or its name", schema: {type: string}}
    attempt: {name: attempt, in: query, description: "counts from 1; by default, or with 0, the latest", schema: {type: integer, minimum: 0}}
    user: {name: user, in: query, description: "only that user's jobs", schema: {type: string}}
    project: {name: project, in: query, description: "only that project's jobs", schema: {type: string}}
  responses:
    Job: {description: The job, content: {application/json: {schema: {$ref: "#/components/schemas/jobs.Job"}}}}
    Done: {description: It is done}
    Refusal:
      description: "Any status from 400 up, with a message for the user. docs/reference/api.md lists the statuses"
      content: {application/json: {schema: {$ref: "#/components/schemas/jobs.Refusal"}}}
  # The rest is made from the Go types, by: go test ./internal/scheduler/server -run OpenAPI -update
  schemas:
    api.Borrower:
      type: object
      required: ["id", "holder", "reservations", "cpus", "mem", "since"]
      properties:
        "id": {type: string}
        "holder": {$ref: "#/components/schemas/api.Holder"}
        "reservations": {type: array, items: {type: string}}
        "cpus": {type: number}
        "mem": {type: number}
        "since": {type: string, format: date-time}
        "leaving": {type: boolean}
    api.Claimant:
      type: object
      properties:
        "user": {type: string}
        "project": {type: string}
        "role": {type: string}
        "best_effort": {type: boolean}
        "time_limit": {type: string, examples: [1m30s]}
    api.Device:
      type: object
      required: ["id", "class", "state", "nodes", "attributes", "shares", "holders"]
      properties:
        "id": {type: string}
        "name": {type: string}
        "class": {type: string}
        "state": {type: string}
        "reason": {type: string}
        "nodes": {type: array, items: {type: string}}
        "attributes": {type: [object, "null"], additionalProperties: {type: string}}
        "topology": {$ref: "#/components/schemas/api.Topology"}
        "shares": {type: integer}
        "holders": {type: array, items: {$ref: "#/components/schemas/api.Holder"}}
        "since": {type: string, format: date-time}
        "last_used": {type: string, format: date-time}
        "last_seen": {type: string, format: date-time}
        "switchable": {type: boolean}
    api.DeviceUsage:
      type: object
      required: ["id"]
      properties:
        "id": {type: string}
        "name": {type: string}
        "figures": {type: object, additionalProperties: {type: number}}
    api.Holder:
      type: object
      required: ["framework", "executor", "task", "user"]
      properties:
        "framework": {type: string}
        "executor": {type: string}
        "task": {type: string}
        "user": {type: string}
        "offered": {type: boolean}
    api.Problem:
      type: object
      required: ["source", "message"]
      properties:
        "source": {type: string}
        "message": {type: string}
    api.Reclaim:
      type: object
      required: ["id", "owner", "state", "since", "until"]
      properties:
        "id": {type: string}
        "owner": {$ref: "#/components/schemas/api.Claimant"}
        "reservation": {type: string}
        "task": {type: string}
        "devices": {type: array, items: {$ref: "#/components/schemas/api.Request"}}
        "cpus": {type: number}
        "mem": {type: number}
        "spare_cpus": {type: number}
        "spare_mem": {type: number}
        "framework": {type: string}
        "state": {type: string}
        "reason": {type: string}
        "reservations": {type: array, items: {type: string}}
        "room": {type: boolean}
        "since": {type: string, format: date-time}
        "until": {type: string, format: date-time}
        "victims": {type: array, items: {type: string}}
        "all": {type: boolean}
        "by": {type: string, format: date-time}
    api.Request:
      type: object
      required: ["class"]
      properties:
        "class": {type: string}
        "count": {type: integer}
        "ids": {type: array, items: {type: string}}
        "where": {type: array, items: {type: string, examples: [rack=r1]}}
        "prefer": {type: array, items: {type: string, examples: [rack=r1]}}
        "same": {type: string}
        "replug_wait": {type: string, examples: [1m30s]}
    api.RequestInput:
      type: object
      additionalProperties: false
      required: ["class"]
      properties:
        "class": {type: string}
        "count": {type: integer}
        "ids": {type: array, items: {type: string}}
        "where": {type: array, items: {type: string, examples: [rack=r1]}}
        "prefer": {type: array, items: {type: string, examples: [rack=r1]}}
        "same": {type: string}
        "replug_wait": {type: string, examples: [1m30s]}
    api.Reservation:
      type: object
      required: ["id", "max_wait"]
      properties:
        "id": {type: string}
        "node": {type: boolean}
        "class": {type: string}
        "devices": {type: array, items: {type: string}}
        "users": {type: array, items: {type: string}}
        "projects": {type: array, items: {type: string}}
        "roles": {type: array, items: {type: string}}
        "lend": {type: boolean}
        "max_wait": {type: string, examples: [1m30s]}
        "from": {type: string, format: date-time}
        "until": {type: string, format: date-time}
        "phase": {type: string}
        "room": {type: boolean}
        "aliases": {type: array, items: {type: string}}
    api.ReservationInput:
      type: object
      additionalProperties: false
      properties:
        "id": {type: string}
        "node": {type: boolean}
        "class": {type: string}
        "devices": {type: array, items: {type: string}}
        "users": {type: array, items: {type: string}}
        "projects": {type: array, items: {type: string}}
        "roles": {type: array, items: {type: string}}
        "lend": {type: boolean}
        "max_wait": {type: string, examples: [1m30s]}
        "from": {type: string, format: date-time}
        "until": {type: string, format: date-time}
        "phase": {type: string}
        "room": {type: boolean}
        "aliases": {type: array, items: {type: string}}
    api.SlurmJob:
      type: object
      required: ["partition"]
      properties:
        "partition": {type: string}
        "nodes": {type: integer}
        "cpus": {type: integer}
        "mem": {type: integer}
        "gres": {type: array, items: {type: string}}
        "time": {type: string, examples: [1m30s]}
        "account": {type: string}
        "options": {type: object, additionalProperties: {type: string}}
        "key": {type: string}
        "adopt_only": {type: boolean}
    api.SlurmJobInput:
      type: object
      additionalProperties: false
      required: ["partition"]
      properties:
        "partition": {type: string}
        "nodes": {type: integer}
        "cpus": {type: integer}
        "mem": {type: integer}
        "gres": {type: array, items: {type: string}}
        "time": {type: string, examples: [1m30s]}
        "account": {type: string}
        "options": {type: object, additionalProperties: {type: string}}
        "key": {type: string}
        "adopt_only": {type: boolean}
    api.SlurmLoad:
      type: object
      properties:
        "node": {$ref: "#/components/schemas/api.SlurmNode"}
        "partitions": {type: array, items: {$ref: "#/components/schemas/api.SlurmPartition"}}
    api.SlurmLoan:
      type: object
      required: ["idle", "max_wait"]
      properties:
        "idle": {$ref: "#/components/schemas/api.SlurmShare"}
        "max_wait": {type: string, examples: [1m30s]}
        "closed": {type: string}
    api.SlurmNode:
      type: object
      required: ["name", "state", "held", "reserved", "running", "pending"]
      properties:
        "name": {type: string}
        "state": {type: string}
        "closed": {type: string}
        "held": {$ref: "#/components/schemas/api.SlurmShare"}
        "reserved": {$ref: "#/components/schemas/api.SlurmShare"}
        "running": {type: integer}
        "pending": {type: integer}
        "counts_stale": {type: boolean}
        "loan": {$ref: "#/components/schemas/api.SlurmLoan"}
    api.SlurmPartition:
      type: object
      required: ["name", "state", "free", "largest", "running", "pending"]
      properties:
        "name": {type: string}
        "state": {type: string}
        "closed": {type: string}
        "free": {$ref: "#/components/schemas/api.SlurmShare"}
        "largest": {$ref: "#/components/schemas/api.SlurmShare"}
        "largest_node": {type: string}
        "running": {type: integer}
        "pending": {type: integer}
        "max_pending": {type: integer}
    api.SlurmShare:
      type: object
      required: ["cpus", "mem"]
      properties:
        "cpus": {type: integer}
        "mem": {type: integer}
        "gres": {type: object, additionalProperties: {type: integer}}
    api.Topology:
      type: object
      properties:
        "numa_node": {type: integer}
        "group": {type: string}
        "links": {type: object, additionalProperties: {type: integer}}
    api.Usage:
      type: object
      required: ["cpu_time", "peak_mem"]
      properties:
        "cpu_time": {type: string, examples: [1m30s]}
        "peak_mem": {type: number}
    api.Window:
      type: object
      required: ["rows", "cols"]
      properties:
        "rows": {type: integer}
        "cols": {type: integer}
    api.WindowInput:
      type: object
      additionalProperties: false
      properties:
        "rows": {type: integer}
        "cols": {type: integer}
    history.Event:
      type: object
      required: ["version", "time", "kind"]
      properties:
        "version": {type: integer}
        "time": {type: string, format: date-time}
        "kind": {type: string}
        "device": {type: string}
        "class": {type: string}
        "state": {type: string}
        "reason": {type: string}
        "late": {type: boolean}
        "holder": {$ref: "#/components/schemas/api.Holder"}
        "devices": {type: array, items: {type: string}}
        "outcome": {type: string}
        "cause": {type: string}
        "latency": {type: string, examples: [1m30s]}
    hostapi.CordonInput:
      type: object
      additionalProperties: false
      properties:
        "reason": {type: string}
        "force": {type: boolean}
    hostapi.Cordoned:
      type: object
      required: ["device"]
      properties:
        "device": {type: string}
        "holders": {type: array, items: {$ref: "#/components/schemas/api.Holder"}}
    hostapi.History:
      type: object
      required: ["events"]
      properties:
        "events": {type: array, items: {$ref: "#/components/schemas/history.Event"}}
        "omitted": {type: integer}
        "unread": {type: integer}
    hostapi.Holding:
      type: object
      required: ["task", "device"]
      properties:
        "task": {type: string}
        "device": {type: string}
    hostapi.ReclaimInput:
      type: object
      additionalProperties: false
      properties:
        "reservation": {type: string}
        "devices": {type: array, items: {$ref: "#/components/schemas/api.RequestInput"}}
        "cpus": {type: number}
        "mem": {type: number}
        "hold": {type: string, examples: [1m30s]}
    hostapi.Reclaiming:
      type: object
      required: ["reclaim"]
      properties:
        "reclaim": {$ref: "#/components/schemas/api.Reclaim"}
        "victims": {type: array, items: {$ref: "#/components/schemas/api.Borrower"}}
    hostapi.Reservations:
      type: object
      required: ["reservations", "borrowers", "reclaims"]
      properties:
        "reservations": {type: array, items: {$ref: "#/components/schemas/api.Reservation"}}
        "borrowers": {type: array, items: {$ref: "#/components/schemas/api.Borrower"}}
        "reclaims": {type: array, items: {$ref: "#/components/schemas/api.Reclaim"}}
    hostapi.ReserveInput:
      type: object
      additionalProperties: false
      required: ["reservation"]
      properties:
        "reservation": {$ref: "#/components/schemas/api.ReservationInput"}
        "force": {type: boolean}
    hostapi.Reserved:
      type: object
      required: ["reservation"]
      properties:
        "reservation": {$ref: "#/components/schemas/api.Reservation"}
        "warnings": {type: array, items: {type: string}}
        "staying": {type: array, items: {$ref: "#/components/schemas/hostapi.Holding"}}
    jobs.Agent:
      type: object
      required: ["id", "hostname", "attributes", "devices"]
      properties:
        "id": {type: string}
        "hostname": {type: string}
        "unavailable": {type: string}
        "features": {type: array, items: {type: string}}
        "resources": {type: object, additionalProperties: {type: number}}
        "attributes": {type: [object, "null"], additionalProperties: {type: string}}
        "devices": {type: array, items: {$ref: "#/components/schemas/api.Device"}}
        "missing": {type: array, items: {$ref: "#/components/schemas/api.Device"}}
        "problems": {type: array, items: {$ref: "#/components/schemas/api.Problem"}}
        "reservations": {type: array, items: {$ref: "#/components/schemas/api.Reservation"}}
        "borrowers": {type: array, items: {$ref: "#/components/schemas/api.Borrower"}}
        "reclaims": {type: array, items: {$ref: "#/components/schemas/api.Reclaim"}}
        "slurm": {$ref: "#/components/schemas/api.SlurmLoad"}
    jobs.Attempt:
      type: object
      required: ["task", "agent_id", "hostname"]
      properties:
        "task": {type: string}
        "agent_id": {type: string}
        "hostname": {type: string}
        "devices": {type: array, items: {type: string}}
        "device_names": {type: array, items: {type: string}}
        "slurm_job": {type: string}
        "borrowed": {type: array, items: {type: string}}
        "preempted": {type: boolean}
        "orphaned": {type: boolean}
        "started": {type: string, format: date-time}
        "ended": {type: string, format: date-time}
        "message": {type: string}
        "usage": {$ref: "#/components/schemas/api.Usage"}
    jobs.Cluster:
      type: object
      required: ["agents"]
      properties:
        "agents": {type: array, items: {$ref: "#/components/schemas/jobs.Agent"}}
    jobs.Dependency:
      type: object
      required: ["job"]
      properties:
        "job": {type: integer, minimum: 0}
        "on": {type: string, enum: ["success", "failure", "either"]}
    jobs.DependencyInput:
      type: object
      additionalProperties: false
      required: ["job"]
      properties:
        "job": {type: integer, minimum: 0}
        "on": {type: string, enum: ["success", "failure", "either"]}
    jobs.DeviceCount:
      type: object
      required: ["free", "total"]
      properties:
        "free": {type: integer}
        "total": {type: integer}
    jobs.Drain:
      type: object
      required: ["by", "since"]
      properties:
        "by": {type: string}
        "reason": {type: string}
        "since": {type: string, format: date-time}
    jobs.DrainRequestInput:
      type: object
      additionalProperties: false
      properties:
        "reason": {type: string}
    jobs.ExtensionInput:
      type: object
      additionalProperties: false
      required: ["by"]
      properties:
        "by": {type: string, examples: [1m30s]}
    jobs.FilterInput:
      type: object
      additionalProperties: false
      properties:
        "user": {type: string}
        "project": {type: string}
        "name": {type: string}
        "states": {type: array, items: {type: string, enum: ["waiting", "starting", "running", "finished", "failed", "killed"]}}
        "array": {type: integer, minimum: 0}
    jobs.HostFigures:
      type: object
      required: ["figures"]
      properties:
        "figures": {type: [object, "null"], additionalProperties: {type: object, additionalProperties: {type: number}}}
    jobs.Job:
      type: object
      required: ["id", "cpus", "mem", "priority", "retries", "state", "submitted", "attempts", "revision"]
      properties:
        "id": {type: integer, minimum: 0}
        "name": {type: string}
        "user": {type: string}
        "project": {type: string}
        "command": {type: array, items: {type: string}}
        "env": {type: object, additionalProperties: {type: string}}
        "image": {type: string}
        "devices": {type: array, items: {$ref: "#/components/schemas/api.Request"}}
        "cpus": {type: number}
        "mem": {type: number}
        "ports": {type: integer, minimum: 0}
        "slurm": {$ref: "#/components/schemas/api.SlurmJob"}
        "best_effort": {type: boolean}
        "time": {type: string, examples: [1m30s]}
        "grace": {type: string, examples: [1m30s]}
        "where": {type: array, items: {type: string, examples: [rack=r1]}}
        "priority": {type: integer}
        "retries": {type: integer}
        "dir": {type: string}
        "stdin": {type: boolean}
        "terminal": {$ref: "#/components/schemas/api.Window"}
        "files": {type: string}
        "client_timeout": {type: string, examples: [1m30s]}
        "wait_timeout": {type: string, examples: [1m30s]}
        "lease": {type: string, examples: [1m30s]}
        "array": {type: string, examples: [1-200%10]}
        "after": {type: array, items: {$ref: "#/components/schemas/jobs.Dependency"}}
        "service": {type: boolean}
        "key": {type: string}
        "state": {type: string, enum: ["waiting", "starting", "running", "finished", "failed", "killed"]}
        "reason": {type: string}
        "unmet": {type: boolean}
        "cause": {type: string}
        "exit_code": {type: integer}
        "submitted": {type: string, format: date-time}
        "ended": {type: string, format: date-time}
        "expires": {type: string, format: date-time}
        "attempts": {type: array, items: {$ref: "#/components/schemas/jobs.Attempt"}}
        "earlier_attempts": {type: integer}
        "progress": {$ref: "#/components/schemas/jobs.Progress"}
        "point": {$ref: "#/components/schemas/jobs.Point"}
        "position": {type: integer}
        "estimated_start": {type: string, format: date-time}
        "revision": {type: integer}
    jobs.KillRequestInput:
      type: object
      additionalProperties: false
      properties:
        "interrupt": {type: boolean}
    jobs.Killings:
      type: object
      required: ["jobs"]
      properties:
        "jobs": {type: integer}
    jobs.List:
      type: object
      required: ["jobs"]
      properties:
        "jobs": {type: array, items: {$ref: "#/components/schemas/jobs.Job"}}
        "next": {type: integer, minimum: 0}
        "totals": {$ref: "#/components/schemas/jobs.Totals"}
    jobs.Node:
      type: object
      required: ["hostname", "state", "jobs"]
      properties:
        "id": {type: string}
        "hostname": {type: string}
        "state": {type: string}
        "reason": {type: string}
        "jobs": {type: integer}
        "total": {type: object, additionalProperties: {type: number}}
        "free": {type: object, additionalProperties: {type: number}}
        "devices": {type: object, additionalProperties: {$ref: "#/components/schemas/jobs.DeviceCount"}}
        "drain": {$ref: "#/components/schemas/jobs.Drain"}
        "maintenance": {$ref: "#/components/schemas/jobs.Window"}
    jobs.Nodes:
      type: object
      required: ["nodes"]
      properties:
        "nodes": {type: array, items: {$ref: "#/components/schemas/jobs.Node"}}
        "problem": {type: string}
    jobs.Point:
      type: object
      required: ["array", "index"]
      properties:
        "array": {type: integer, minimum: 0}
        "index": {type: integer}
    jobs.PowerRequestInput:
      type: object
      additionalProperties: false
      required: ["device", "action"]
      properties:
        "device": {type: string}
        "action": {type: string, enum: ["on", "off", "cycle"]}
        "agent": {type: string}
    jobs.Progress:
      type: object
      required: ["total", "waiting", "running", "finished", "failed", "killed"]
      properties:
        "total": {type: integer}
        "waiting": {type: integer}
        "running": {type: integer}
        "finished": {type: integer}
        "failed": {type: integer}
        "killed": {type: integer}
    jobs.Refusal:
      type: object
      required: ["error"]
      properties:
        "error": {type: string}
    jobs.RequestInput:
      type: object
      additionalProperties: false
      properties:
        "name": {type: string}
        "user": {type: string}
        "project": {type: string}
        "command": {type: array, items: {type: string}}
        "env": {type: object, additionalProperties: {type: string}}
        "image": {type: string}
        "devices": {type: array, items: {$ref: "#/components/schemas/api.RequestInput"}}
        "cpus": {type: number}
        "mem": {type: number}
        "ports": {type: integer, minimum: 0}
        "slurm": {$ref: "#/components/schemas/api.SlurmJobInput"}
        "best_effort": {type: boolean}
        "time": {type: string, examples: [1m30s]}
        "grace": {type: string, examples: [1m30s]}
        "where": {type: array, items: {type: string, examples: [rack=r1]}}
        "priority": {type: integer}
        "retries": {type: integer}
        "dir": {type: string}
        "stdin": {type: boolean}
        "terminal": {$ref: "#/components/schemas/api.WindowInput"}
        "files": {type: string}
        "client_timeout": {type: string, examples: [1m30s]}
        "wait_timeout": {type: string, examples: [1m30s]}
        "lease": {type: string, examples: [1m30s]}
        "array": {type: string, examples: [1-200%10]}
        "after": {type: array, items: {$ref: "#/components/schemas/jobs.DependencyInput"}}
        "service": {type: boolean}
        "key": {type: string}
    jobs.RunningJob:
      type: object
      required: ["id", "agent_id", "hostname", "task", "user", "cpu_time", "peak_mem", "cpus", "mem", "given_cpus", "given_mem"]
      properties:
        "id": {type: integer, minimum: 0}
        "name": {type: string}
        "agent_id": {type: string}
        "hostname": {type: string}
        "task": {type: string}
        "user": {type: string}
        "cpu_time": {type: string, examples: [1m30s]}
        "peak_mem": {type: number}
        "cpus": {type: number}
        "mem": {type: number}
        "given_cpus": {type: number}
        "given_mem": {type: number}
        "devices": {type: array, items: {$ref: "#/components/schemas/api.DeviceUsage"}}
    jobs.Token:
      type: object
      required: ["user", "name"]
      properties:
        "user": {type: string}
        "name": {type: string}
        "issued": {type: string, format: date-time}
        "token": {type: string}
        "url": {type: string}
    jobs.TokenInput:
      type: object
      additionalProperties: false
      required: ["user", "name"]
      properties:
        "user": {type: string}
        "name": {type: string}
        "issued": {type: string, format: date-time}
        "token": {type: string}
        "url": {type: string}
    jobs.Tokens:
      type: object
      required: ["tokens"]
      properties:
        "tokens": {type: array, items: {$ref: "#/components/schemas/jobs.Token"}}
    jobs.Top:
      type: object
      required: ["jobs"]
      properties:
        "jobs": {type: array, items: {$ref: "#/components/schemas/jobs.RunningJob"}}
        "unmeasured": {type: array, items: {$ref: "#/components/schemas/jobs.Unmeasured"}}
    jobs.Totals:
      type: object
      required: ["waiting", "running"]
      properties:
        "waiting": {type: integer}
        "running": {type: integer}
    jobs.Unmeasured:
      type: object
      required: ["agent_id", "hostname", "reason"]
      properties:
        "agent_id": {type: string}
        "hostname": {type: string}
        "reason": {type: string}
    jobs.Upload:
      type: object
      required: ["id", "missing"]
      properties:
        "id": {type: string}
        "missing": {type: array, items: {type: string}}
    jobs.Usage:
      type: object
      required: ["from", "to", "by", "rows"]
      properties:
        "from": {type: string, format: date}
        "to": {type: string, format: date}
        "by": {type: array, items: {type: string}}
        "kept_from": {type: string, format: date}
        "rows": {type: array, items: {$ref: "#/components/schemas/jobs.UsageRow"}}
    jobs.UsageRow:
      type: object
      required: ["device_hours", "cpu_hours"]
      properties:
        "period": {type: string}
        "user": {type: string}
        "project": {type: string}
        "class": {type: string}
        "device_hours": {type: number}
        "cpu_hours": {type: number}
    jobs.WebLink:
      type: object
      required: ["url", "expires"]
      properties:
        "url": {type: string}
        "expires": {type: string, format: date-time}
    jobs.Window:
      type: object
      required: ["from"]
      properties:
        "from": {type: string, format: date-time}
        "until": {type: string, format: date-time}
