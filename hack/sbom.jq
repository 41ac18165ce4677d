# Adds the Rust crates to syft's SBOM of the Go modules. See sbom.sh.

# syft lists each file that may hold a licence, and names by its hash one that holds none, such as a NOTICE.
def modules:
  .components[]
  | select(.type == "library" and .name != "oxide-ccm/go-shim")
  | ."bom-ref" = .purl
  | .licenses = ([.licenses[]?.license.id // empty] | unique | map({license: {id: .}}))
  | del(.properties);

# A line is "NAME vVERSION|LICENCE|". Only our own crate has a path after its version.
def crates:
  $crates | split("\n")[]
  | select(startswith("oxide-ccm-core ") | not)
  | (capture("^(?<name>\\S+) v(?<version>[^\\s|]+)\\|(?<licence>[^|]*)\\|") // error("not a crate from crates.io: \(.)"))
  | "pkg:cargo/\(.name)@\(.version | @uri)" as $purl
  | {
      "bom-ref": $purl, type: "library", name, version, purl: $purl,
      # Older crates write "MIT/Apache-2.0".
      licenses: [.licence | select(. != "") | {expression: gsub(" */ *"; " OR ")}]
    }
  # This crate's metadata leaves out the C library that it bundles.
  | if .name == "tikv-jemalloc-sys" then .licenses[0].expression |= "(\(.)) AND BSD-2-Clause" else . end;

def rust_library:
  {"bom-ref": "rust-std", type: "library", name: "rust-std", version: $rust, licenses: [{expression: "MIT OR Apache-2.0"}]};

.components = ([modules, crates, rust_library] | unique_by(."bom-ref"))
| .metadata.component = {
    "bom-ref": "controller", type: "application", name: "oxide-cloud-controller-manager", version: $version,
    hashes: [{alg: "SHA-256", content: $sha256}]
  }
| .dependencies = [{ref: "controller", dependsOn: [.components[]."bom-ref"]}]
| [.components[] | select(.licenses == []) | .name] as $unlicensed
| if $unlicensed == [] then . else error("no licence found for \($unlicensed | join(", "))") end
