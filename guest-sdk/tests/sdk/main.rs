mod calls;
mod objects;
mod queries;
mod values;
