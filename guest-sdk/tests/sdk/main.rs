mod calls;
mod fake;
mod objects;
mod queries;
mod refusals;
mod values;
