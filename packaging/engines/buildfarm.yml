# What frit needs of Buildfarm. The first document goes into the file of the server and of every
# worker. Each further one is the rest of one worker's file.
defaultActionTimeout: 86400
maximumActionTimeout: 86400
backplane:
  # An action goes into the first queue that has all its properties, and whose own it has too.
  queues:
    - name: amd
      allowUnmatched: false
      properties:
        - {name: ISA, value: x86-64}
        - {name: OSFamily, value: linux}
        - {name: label, value: device-amd}
        - {name: label, value: gpu-amd}
    - name: builder
      allowUnmatched: false
      properties:
        - {name: ISA, value: x86-64}
        - {name: OSFamily, value: linux}
    # The comparisons of diffs name no processor.
    - name: anywhere
      allowUnmatched: false
      properties:
        - {name: OSFamily, value: linux}
---
worker:
  publicName: builder:8981
  executeStageWidth: 1
  dequeueMatchSettings:
    allowUnmatched: false
    properties:
      - {name: ISA, value: x86-64}
      - {name: OSFamily, value: linux}
---
worker:
  publicName: amd:8981
  executeStageWidth: 1
  dequeueMatchSettings:
    allowUnmatched: false
    properties:
      - {name: ISA, value: x86-64}
      - {name: OSFamily, value: linux}
      - {name: label, value: device-amd}
      - {name: label, value: gpu-amd}
