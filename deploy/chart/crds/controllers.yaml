# Made from the manifest's types by host/tests/cli/definition.rs, which says why it is so lenient.
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  name: controllers.trimtab.dev
spec:
  group: trimtab.dev
  names:
    kind: Controller
    listKind: ControllerList
    plural: controllers
    singular: controller
  scope: Namespaced
  versions:
  - additionalPrinterColumns:
    - jsonPath: .status.conditions[?(@.type=="Ready")].status
      name: Ready
      type: string
    - jsonPath: .status.conditions[?(@.type=="Ready")].reason
      name: Reason
      type: string
    - jsonPath: .metadata.creationTimestamp
      name: Age
      type: date
    - jsonPath: .status.conditions[?(@.type=="Ready")].message
      name: Message
      type: string
    name: v1alpha1
    schema:
      openAPIV3Schema:
        description: A trimtab controller, which acts as a service account of its own namespace.
        properties:
          spec:
            description: What wakes the controller, who decides, and what it may do.
            nullable: true
            properties:
              acceptWarnings:
                description: >-
                  Warnings that are not to be given again, by the name that each ends with, such
                  as `write/Deployment`.
                items:
                  nullable: true
                  type: string
                nullable: true
                type: array
              admission:
                description: Requests that the API server asks a policy about before it carries them out.
                items:
                  description: Has exactly one of `validate` and `mutate`.
                  nullable: true
                  properties:
                    apiVersion:
                      description: >-
                        As in the objects themselves, such as `apps/v1`. Requests in other versions are
                        converted to it.
                      nullable: true
                      type: string
                    failurePolicy:
                      description: "What becomes of a request when the policy fails, or no host answers. Default: `Fail`."
                      nullable: true
                      x-kubernetes-preserve-unknown-fields: true
                    kind:
                      description: As in the objects themselves, such as `Deployment`.
                      nullable: true
                      type: string
                    labels:
                      description: >-
                        A selector, in any form that a source takes, which the new or the old object
                        must match.
                      nullable: true
                      x-kubernetes-preserve-unknown-fields: true
                    mutate:
                      description: The policy that changes their object.
                      nullable: true
                      type: string
                    namespaces:
                      description: "Some of the controller's namespaces. Default: all of them."
                      items:
                        nullable: true
                        type: string
                      nullable: true
                      type: array
                    operations:
                      description: "The requests that it is asked about. Default: `[CREATE, UPDATE]`."
                      items:
                        nullable: true
                        x-kubernetes-preserve-unknown-fields: true
                      nullable: true
                      type: array
                    resource:
                      description: The plural, where it is irregular and the kind may not be installed yet.
                      nullable: true
                      type: string
                    subresource:
                      description: "Such as `scale` or `status`. Default: the object itself."
                      nullable: true
                      type: string
                    timeout:
                      description: "How long the API server waits, in whole seconds up to `30s`. Default: `10s`."
                      nullable: true
                      x-kubernetes-preserve-unknown-fields: true
                    validate:
                      description: The policy that allows or denies them.
                      nullable: true
                      type: string
                  type: object
                  x-kubernetes-preserve-unknown-fields: true
                nullable: true
                type: array
              calls:
                description: Whom plans may call over HTTP.
                items:
                  description: Has exactly one of `pod`, `service`, `origin` and `exec`.
                  nullable: true
                  properties:
                    exec:
                      description: Commands in the matching Pods, which must be a source.
                      nullable: true
                      properties:
                        command:
                          description: "The words with which a command must start. Default: every command."
                          items:
                            nullable: true
                            type: string
                          nullable: true
                          type: array
                        container:
                          description: "Default: every container."
                          nullable: true
                          type: string
                        labels:
                          description: "A selector, in any form that a source takes. Default: every Pod."
                          nullable: true
                          x-kubernetes-preserve-unknown-fields: true
                      type: object
                      x-kubernetes-preserve-unknown-fields: true
                    maxConcurrent:
                      description: "How many calls may be under way at once. Default: 100."
                      nullable: true
                      x-kubernetes-preserve-unknown-fields: true
                    origin:
                      description: A scheme, host and port, such as `https://dns.example.org`.
                      nullable: true
                      type: string
                    pod:
                      description: The matching Pods, which must be a source.
                      nullable: true
                      properties:
                        labels:
                          description: "A selector, in any form that a source takes. Default: every Pod."
                          nullable: true
                          x-kubernetes-preserve-unknown-fields: true
                        port:
                          description: "Default: every port."
                          nullable: true
                          x-kubernetes-preserve-unknown-fields: true
                      type: object
                      x-kubernetes-preserve-unknown-fields: true
                    service:
                      description: One Service.
                      nullable: true
                      properties:
                        name:
                          description: The Service's name.
                          nullable: true
                          type: string
                        namespace:
                          description: "Default: each of the controller's namespaces."
                          nullable: true
                          type: string
                        port:
                          description: The Service's port.
                          nullable: true
                          x-kubernetes-preserve-unknown-fields: true
                      type: object
                      x-kubernetes-preserve-unknown-fields: true
                  type: object
                  x-kubernetes-preserve-unknown-fields: true
                nullable: true
                type: array
              conversion:
                description: Custom kinds whose versions a policy converts.
                items:
                  nullable: true
                  properties:
                    converter:
                      description: The policy that converts between its versions.
                      nullable: true
                      type: string
                    group:
                      description: The CRD's group, such as `example.com`.
                      nullable: true
                      type: string
                    kind:
                      description: The CRD's kind, such as `Database`.
                      nullable: true
                      type: string
                    resource:
                      description: The plural, where it is irregular.
                      nullable: true
                      type: string
                  type: object
                  x-kubernetes-preserve-unknown-fields: true
                nullable: true
                type: array
              for:
                description: The source whose objects are reconciled. Its events enqueue the object itself.
                nullable: true
                properties:
                  apiVersion:
                    description: As in the objects themselves, such as `apps/v1`.
                    nullable: true
                    type: string
                  cache:
                    description: "With false, only under `reads`, there is no watch and no `find`: each `get` asks the API server."
                    nullable: true
                    type: boolean
                  fieldSelector:
                    description: As `kubectl --field-selector` takes it.
                    nullable: true
                    type: string
                  kind:
                    description: As in the objects themselves, such as `Deployment`.
                    nullable: true
                    type: string
                  labels:
                    description: >-
                      A selector as `kubectl -l` takes it, a map with `matchLabels` and
                      `matchExpressions`, or a map of labels.
                    nullable: true
                    x-kubernetes-preserve-unknown-fields: true
                  mapper:
                    description: "The policy that turns an event into keys. Only under `watches`. Default: the object's controlling owner."
                    nullable: true
                    type: string
                  namespaces:
                    description: "Some of the controller's namespaces. Default: all of them."
                    items:
                      nullable: true
                      type: string
                    nullable: true
                    type: array
                  optional:
                    description: >-
                      With true, a kind that is not installed counts as empty, and does not hold back
                      readiness.
                    nullable: true
                    type: boolean
                  predicates:
                    description: Policies that this source's events must pass, in order. Not under `reads`.
                    items:
                      nullable: true
                      type: string
                    nullable: true
                    type: array
                  resource:
                    description: The plural, for `trimtab rbac`, where it is irregular.
                    nullable: true
                    type: string
                  track:
                    description: "Whether reading it makes a key run again when the answer changes. Default: true under `reads`; elsewhere, only for events that pass the predicates."
                    nullable: true
                    type: boolean
                type: object
                x-kubernetes-preserve-unknown-fields: true
              formerManagers:
                description: >-
                  Field managers that this controller replaces. An apply takes over their fields,
                  and removes those it leaves out.
                items:
                  nullable: true
                  type: string
                nullable: true
                type: array
              namespaces:
                description: "Bounds every read, write and call. Cluster-scoped kinds are not affected. Default: all."
                items:
                  nullable: true
                  type: string
                nullable: true
                type: array
              policies:
                additionalProperties:
                  nullable: true
                  properties:
                    candidate:
                      description: Another version, which decides in shadow beside this one and never writes.
                      nullable: true
                      properties:
                        config:
                          description: "Replaces the policy's settings whole. Default: the policy's."
                          nullable: true
                          x-kubernetes-preserve-unknown-fields: true
                        module:
                          description: "In any form that the policy's takes. Default: the policy's."
                          nullable: true
                          type: string
                        sha256:
                          description: Refuses a module with any other digest.
                          nullable: true
                          type: string
                      type: object
                      x-kubernetes-preserve-unknown-fields: true
                    config:
                      description: The policy's settings. It can refuse them on load.
                      nullable: true
                      x-kubernetes-preserve-unknown-fields: true
                    limits:
                      description: What one call may use.
                      nullable: true
                      properties:
                        memory:
                          description: "From `64Ki` to `4Gi`. Default: `64Mi`."
                          nullable: true
                          x-kubernetes-preserve-unknown-fields: true
                        time:
                          description: "Processor time, start-up included, up to `10m`. Default: `1s`."
                          nullable: true
                          x-kubernetes-preserve-unknown-fields: true
                      type: object
                      x-kubernetes-preserve-unknown-fields: true
                    module:
                      description: "`oci://…` or `builtin:NAME`. Default: the default policy of this name."
                      nullable: true
                      type: string
                    reuse:
                      description: "Keeps instances between calls, for heavy runtimes. Default: false."
                      nullable: true
                      type: boolean
                    sha256:
                      description: Refuses a module with any other digest. `trimtab check -o json` shows it.
                      nullable: true
                      type: string
                  type: object
                  x-kubernetes-preserve-unknown-fields: true
                description: Policies by name. A default policy with default settings needs no entry.
                nullable: true
                type: object
              reads:
                description: "Sources with no wiring: a key runs again when something that it read there changes."
                items:
                  nullable: true
                  properties:
                    apiVersion:
                      description: As in the objects themselves, such as `apps/v1`.
                      nullable: true
                      type: string
                    cache:
                      description: "With false, only under `reads`, there is no watch and no `find`: each `get` asks the API server."
                      nullable: true
                      type: boolean
                    fieldSelector:
                      description: As `kubectl --field-selector` takes it.
                      nullable: true
                      type: string
                    kind:
                      description: As in the objects themselves, such as `Deployment`.
                      nullable: true
                      type: string
                    labels:
                      description: >-
                        A selector as `kubectl -l` takes it, a map with `matchLabels` and
                        `matchExpressions`, or a map of labels.
                      nullable: true
                      x-kubernetes-preserve-unknown-fields: true
                    mapper:
                      description: "The policy that turns an event into keys. Only under `watches`. Default: the object's controlling owner."
                      nullable: true
                      type: string
                    namespaces:
                      description: "Some of the controller's namespaces. Default: all of them."
                      items:
                        nullable: true
                        type: string
                      nullable: true
                      type: array
                    optional:
                      description: >-
                        With true, a kind that is not installed counts as empty, and does not hold back
                        readiness.
                      nullable: true
                      type: boolean
                    predicates:
                      description: Policies that this source's events must pass, in order. Not under `reads`.
                      items:
                        nullable: true
                        type: string
                      nullable: true
                      type: array
                    resource:
                      description: The plural, for `trimtab rbac`, where it is irregular.
                      nullable: true
                      type: string
                    track:
                      description: "Whether reading it makes a key run again when the answer changes. Default: true under `reads`; elsewhere, only for events that pass the predicates."
                      nullable: true
                      type: boolean
                  type: object
                  x-kubernetes-preserve-unknown-fields: true
                nullable: true
                type: array
              reconciler:
                description: >-
                  The policy that plans for each key. A controller with only `admission` or
                  `conversion` has none.
                nullable: true
                type: string
              resync:
                description: "How often every key runs again without a cause, such as `30m` or `7d`; `never` turns it off. Default: `10h`."
                nullable: true
                x-kubernetes-preserve-unknown-fields: true
              serviceAccount:
                description: The service account of this namespace that the controller acts as. Required.
                nullable: true
                x-kubernetes-preserve-unknown-fields: true
              shards:
                description: "Splits the keys into this many shards, which the replicas share. Default: the leader runs all keys."
                nullable: true
                x-kubernetes-preserve-unknown-fields: true
              watches:
                description: >-
                  Sources whose events are mapped to keys. A reconciler needs `for`, `watches` or
                  both.
                items:
                  nullable: true
                  properties:
                    apiVersion:
                      description: As in the objects themselves, such as `apps/v1`.
                      nullable: true
                      type: string
                    cache:
                      description: "With false, only under `reads`, there is no watch and no `find`: each `get` asks the API server."
                      nullable: true
                      type: boolean
                    fieldSelector:
                      description: As `kubectl --field-selector` takes it.
                      nullable: true
                      type: string
                    kind:
                      description: As in the objects themselves, such as `Deployment`.
                      nullable: true
                      type: string
                    labels:
                      description: >-
                        A selector as `kubectl -l` takes it, a map with `matchLabels` and
                        `matchExpressions`, or a map of labels.
                      nullable: true
                      x-kubernetes-preserve-unknown-fields: true
                    mapper:
                      description: "The policy that turns an event into keys. Only under `watches`. Default: the object's controlling owner."
                      nullable: true
                      type: string
                    namespaces:
                      description: "Some of the controller's namespaces. Default: all of them."
                      items:
                        nullable: true
                        type: string
                      nullable: true
                      type: array
                    optional:
                      description: >-
                        With true, a kind that is not installed counts as empty, and does not hold back
                        readiness.
                      nullable: true
                      type: boolean
                    predicates:
                      description: Policies that this source's events must pass, in order. Not under `reads`.
                      items:
                        nullable: true
                        type: string
                      nullable: true
                      type: array
                    resource:
                      description: The plural, for `trimtab rbac`, where it is irregular.
                      nullable: true
                      type: string
                    track:
                      description: "Whether reading it makes a key run again when the answer changes. Default: true under `reads`; elsewhere, only for events that pass the predicates."
                      nullable: true
                      type: boolean
                  type: object
                  x-kubernetes-preserve-unknown-fields: true
                nullable: true
                type: array
              workers:
                description: "How many keys are reconciled at once. Default: 8."
                nullable: true
                x-kubernetes-preserve-unknown-fields: true
              writes:
                description: What plans may change. Each kind must also be a source.
                items:
                  nullable: true
                  properties:
                    apiVersion:
                      description: As in one of the sources.
                      nullable: true
                      type: string
                    bind:
                      description: "For a RoleBinding or ClusterRoleBinding: the roles on which `trimtab rbac` grants `bind`."
                      items:
                        description: As in a binding's `roleRef`.
                        nullable: true
                        properties:
                          kind:
                            description: "`Role` or `ClusterRole`."
                            nullable: true
                            type: string
                          name:
                            description: The role's name.
                            nullable: true
                            type: string
                        type: object
                        x-kubernetes-preserve-unknown-fields: true
                      nullable: true
                      type: array
                    kind:
                      description: As in one of the sources. It is written only in that source's namespaces.
                      nullable: true
                      type: string
                    verbs:
                      description: What a plan may do to objects of this kind.
                      items:
                        nullable: true
                        x-kubernetes-preserve-unknown-fields: true
                      nullable: true
                      type: array
                  type: object
                  x-kubernetes-preserve-unknown-fields: true
                nullable: true
                type: array
            type: object
            x-kubernetes-preserve-unknown-fields: true
          status:
            default:
              observedGeneration: -1
            description: Written by the leading host.
            properties:
              candidates:
                description: How each candidate differs from its policy.
                items:
                  type: object
                  x-kubernetes-preserve-unknown-fields: true
                type: array
              conditions:
                description: Whether it runs, and why not.
                items:
                  description: A condition.
                  properties:
                    lastTransitionTime:
                      description: When `status` last changed.
                      type: string
                    message:
                      description: The cause.
                      type: string
                    observedGeneration:
                      description: The generation that it speaks of.
                      type: integer
                    reason:
                      description: The kind of cause.
                      type: string
                    status:
                      description: "`True`, `False` or `Unknown`."
                      type: string
                    type:
                      description: "`Ready`, or `Stalled` while the spec must be corrected."
                      type: string
                  type: object
                  x-kubernetes-preserve-unknown-fields: true
                type: array
              observedGeneration:
                description: The last generation that ran or failed to; -1 before the first.
                type: integer
              policies:
                additionalProperties:
                  description: A policy.
                  properties:
                    digest:
                      description: Of the artifact that it was pulled from.
                      type: string
                    module:
                      description: As the running generation names it.
                      type: string
                    sha256:
                      description: Of the module.
                      type: string
                  type: object
                  x-kubernetes-preserve-unknown-fields: true
                description: The modules in use.
                type: object
              runningGeneration:
                description: The generation that runs, which may be the last good one.
                type: integer
            type: object
            x-kubernetes-preserve-unknown-fields: true
        type: object
        x-kubernetes-preserve-unknown-fields: true
    served: true
    storage: true
    subresources:
      status: {}
