//! The puppet's module, with changes that no Rust compiler would make.

use trimtab_testbed::paths;

const TYPES: u8 = 1;
const IMPORTS: u8 = 2;
const FUNCTIONS: u8 = 3;
const EXPORTS: u8 = 7;
const START: u8 = 8;
const CODE: u8 = 10;

/// A function with no locals, whose body is `loop br 0 end`.
pub const ENDLESS: &[u8] = &[0, 0x03, 0x40, 0x0c, 0, 0x0b, 0x0b];
pub const EMPTY: &[u8] = &[0, 0x0b];

pub fn puppet() -> Vec<u8> {
    std::fs::read(paths::built_policies().join("puppet.wasm")).expect("scripts/build-policies has run")
}

/// Both in its imports and in its WIT metadata, one interface has another name of the same length.
pub fn with_forbidden_import() -> Vec<u8> {
    let (granted, forbidden) = (b"trimtab:policy/attempt@1.", b"example:system/secrets@1.0.0");
    let mut module = puppet();
    while let Some(at) = module.windows(granted.len()).position(|window| window == granted) {
        module[at..at + forbidden.len()].copy_from_slice(forbidden);
    }
    module
}

/// With that start function, which comes before any export is called, and so many more kilobytes of code.
pub fn with_start(start: &[u8], kilobytes: usize) -> Vec<u8> {
    let ballast = [&[0][..], &[0x41, 1, 0x1a].repeat(333), &[0x0b]].concat();
    let bodies: Vec<_> = std::iter::once(start).chain(vec![&ballast[..]; kilobytes]).map(sized).collect();
    let source = puppet();
    let (mut module, mut rest) = (source[..8].to_vec(), &source[8..]);
    let (mut new_type, mut functions) = (0, 0);
    while let Some(&id) = rest.split_off_first() {
        let length = take_number(&mut rest);
        let content = rest.split_off(..length).unwrap();
        let mut entries = content;
        let count = if id == 0 { 0 } else { take_number(&mut entries) };
        let extended = |more: &[Vec<u8>]| [number(count + more.len()), entries.to_vec(), more.concat()].concat();
        let content = match id {
            TYPES => extended(&[vec![0x60, 0, 0]]),
            FUNCTIONS => extended(&vec![number(new_type); bodies.len()]),
            CODE => extended(&bodies),
            _ => content.to_vec(),
        };
        module.extend([vec![id], sized(&content)].concat());
        match id {
            TYPES => new_type = count,
            // It imports nothing but functions.
            IMPORTS | FUNCTIONS => functions += count,
            EXPORTS => module.extend([vec![START], sized(&number(functions))].concat()),
            _ => {}
        }
    }
    module
}

fn sized(bytes: &[u8]) -> Vec<u8> {
    [&number(bytes.len()), bytes].concat()
}

/// LEB128.
fn number(value: usize) -> Vec<u8> {
    if value < 0x80 { vec![value as u8] } else { [vec![value as u8 | 0x80], number(value >> 7)].concat() }
}

fn take_number(bytes: &mut &[u8]) -> usize {
    let byte = usize::from(*bytes.split_off_first().unwrap());
    if byte < 0x80 { byte } else { byte & 0x7f | take_number(bytes) << 7 }
}
