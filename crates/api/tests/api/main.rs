mod aliases;
mod class_hash;
mod schemas;
