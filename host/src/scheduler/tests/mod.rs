mod budget;
mod lanes;
mod runner;
mod threads;

const MIB: usize = 1 << 20;
