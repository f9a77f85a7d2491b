mod calls;
mod objects;
mod queries;
mod refusals;
mod values;
