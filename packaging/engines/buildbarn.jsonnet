// What frit needs of Buildbarn. Add `scheduler` to bb_scheduler's file, and each entry of
// `workers` to the `runners` of a bb_worker's build directory.
//
// Buildbarn matches a platform exactly. So a machine has one runner for each set of labels that
// steps ask of it, with the properties sorted by name and then by value.
{
  "scheduler": {
    "actionRouter": {
      "simple": {
        "platformKeyExtractor": { "action": {} },
        "initialSizeClassAnalyzer": {
          "defaultExecutionTimeout": "86400s",
          "maximumExecutionTimeout": "86400s"
        }
      }
    }
  },
  "workers": {
    "builder": [
      // Steps with no `requires`, and the comparisons of diffs, which name no processor.
      {
        "endpoint": { "address": "unix:///run/buildbarn/runner" },
        "concurrency": 1,
        "workerId": { "hostname": "builder" },
        "platform": { "properties": [
          { "name": "ISA", "value": "x86-64" },
          { "name": "OSFamily", "value": "linux" }
        ] }
      },
      {
        "endpoint": { "address": "unix:///run/buildbarn/runner" },
        "concurrency": 1,
        "workerId": { "hostname": "builder" },
        "platform": { "properties": [{ "name": "OSFamily", "value": "linux" }] }
      }
    ],
    "amd": [
      // requires = ["gpu-amd"], devices = ["amd"]
      {
        "endpoint": { "address": "unix:///run/buildbarn/runner" },
        "concurrency": 1,
        "workerId": { "hostname": "amd" },
        "platform": { "properties": [
          { "name": "ISA", "value": "x86-64" },
          { "name": "OSFamily", "value": "linux" },
          { "name": "label", "value": "device-amd" },
          { "name": "label", "value": "gpu-amd" }
        ] }
      }
    ]
  }
}
