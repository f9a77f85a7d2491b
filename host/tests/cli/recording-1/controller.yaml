---
{
  "apiVersion": "trimtab.dev/v1alpha1",
  "kind": "Controller",
  "metadata": {
    "name": "widgets"
  },
  "spec": {
    "calls": [
      {
        "origin": "http://127.0.0.1:46743"
      }
    ],
    "for": {
      "apiVersion": "example.com/v1",
      "kind": "Widget",
      "predicates": [
        "puppet"
      ]
    },
    "namespaces": [
      "shop-9"
    ],
    "policies": {
      "puppet": {
        "config": {
          "do": [
            {
              "status": {
                "size": "$object/spec/size"
              }
            }
          ],
          "filter": [
            {
              "if": {
                "equals": "$after/spec",
                "then": [
                  {
                    "drop": "the same spec"
                  }
                ],
                "value": "$before/spec"
              }
            }
          ],
          "map": [
            {
              "key": "$object/data/widget"
            }
          ],
          "needs": [
            {
              "apiVersion": "v1",
              "fields": [
                "metadata.labels"
              ],
              "kind": "Pod"
            }
          ]
        },
        "limits": {
          "time": "20s"
        },
        "module": "puppet.wasm"
      }
    },
    "reads": [
      {
        "apiVersion": "v1",
        "kind": "Pod",
        "track": false
      },
      {
        "apiVersion": "v1",
        "kind": "Secret",
        "track": false
      },
      {
        "apiVersion": "v1",
        "kind": "ConfigMap",
        "track": false
      },
      {
        "apiVersion": "example.com/v1",
        "kind": "ClusterWidget",
        "track": false
      }
    ],
    "reconciler": "puppet",
    "watches": [
      {
        "apiVersion": "v1",
        "kind": "ConfigMap",
        "labels": "mapped",
        "mapper": "puppet"
      }
    ],
    "writes": [
      {
        "apiVersion": "example.com/v1",
        "kind": "Widget",
        "verbs": [
          "status",
          "finalizers"
        ]
      },
      {
        "apiVersion": "v1",
        "kind": "ConfigMap",
        "verbs": [
          "apply",
          "create",
          "delete"
        ]
      },
      {
        "apiVersion": "v1",
        "kind": "Secret",
        "verbs": [
          "create"
        ]
      },
      {
        "apiVersion": "v1",
        "kind": "Pod",
        "verbs": [
          "evict"
        ]
      }
    ]
  }
}
