//! The planner's rules, by example. Each case changes a small cluster and shows every step that follows.
//!
//! Unless a case says otherwise there are Ready dual-stack nodes `a`, `b` and `c`, and Services use TCP 443.
//! In a status, `a` stands for that node's IPv4 address and `a/v6` for its IPv6 address.

mod placement;
mod node_choice;
mod port_clashes;
mod families;
mod annotations;
mod look_ahead;
mod failover;
mod holder_health;
mod failed_holders;
mod rollouts;
mod telling;
mod drains;
mod companions;
mod troubles;
mod groups;
mod one_answer;
mod status_table;
mod health;
mod health_order;
mod cut_offs;
mod by_hand;
mod routed;
mod costs;
mod counts;
mod withholding;
mod sharing;
mod classes;
mod teams;
mod ownership;
mod adoption;
mod backends;
mod borrowing;
mod names;
mod drift;
mod restore;
mod restored_rules;
mod copies;
mod lineage;
mod outages;
mod limits;
mod replacement;
mod edits;
mod refusals;
mod release;
mod leftovers;
mod losses;
mod exposures;
mod direct_return;
mod transcript;
mod outcome;
mod builder;
