"""From timed spans on threads and streams to profiles, for every format that has such spans."""
