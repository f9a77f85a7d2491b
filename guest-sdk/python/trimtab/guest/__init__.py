"""What runs only inside a module.

componentize-py imports the policy at build time, and the module starts from an image of that interpreter. The host
then calls `configure`, takes a snapshot, and puts the instance back to it after each call. That holds only if:

- nothing asks for the time or for randomness until `configure` has returned;
- no call grows the memory, or touches a WASI handle such as the real standard output.

The cost of putting it back grows with the pages that a call writes. So all that can be done ahead is done here.
"""
